#include "measure/child.h"

#include <sys/prctl.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <map>
#include <memory>

#include "measure/cpu_bench.h"
#include "measure/gpu_bench.h"
#include "measure/gpu_files.h"
#include "measure/model_bench.h"
#include "measure/sandbox.h"
#include "measure/wire.h"
#include "runtime/last_error.h"
#include "support/executable_copy.h"
#include "support/subprocess.h"

namespace tunesmith {
namespace {

using MakeBench = std::function<std::unique_ptr<Bench>(int threads)>;

// Where the files that a job names are to be found, if not under those names.
using Aliases = std::map<Path, Path>;

class Server {
 public:
  Server(Channel& parent, MakeBench make_bench, Aliases aliases = {})
      : parent_(parent), make_bench_(std::move(make_bench)), aliases_(std::move(aliases)) {}

  void Run(const std::optional<std::string>& unconfined) {
    parent_.Send(static_cast<char>(unconfined ? Greeting::kUnconfined : Greeting::kReady) +
                 unconfined.value_or(""));
    while (const std::optional<std::string> message = parent_.Receive(HUGE_VAL)) {
      const std::variant<Job, ModelJob> job = DecodeJob(*message);
      if (const auto* model = std::get_if<ModelJob>(&job)) {
        parent_.Send(Encode(TimeModel(Located(*model))));
        continue;
      }
      // It answers twice: when the reference has run, and when the candidate has.
      const std::optional<Measurement> failure = Prepare(std::get<Job>(job));
      parent_.Send("");
      parent_.Send(Encode(failure ? *failure : Measure(std::get<Job>(job))));
    }
  }

 private:
  ModelJob Located(ModelJob job) const {
    for (const auto& [name, alias] : aliases_) {
      std::ranges::replace(job.libraries, name, alias);
      if (job.inputs == name) job.inputs = alias;
    }
    return job;
  }

  std::optional<Measurement> Prepare(const Job& job) try {
    if (!bench_ || threads_ != job.threads) {
      bench_.reset();
      bench_ = make_bench_(threads_ = job.threads);
    }
    bench_->Prepare(job);
    return std::nullopt;
  } catch (const std::bad_alloc&) {
    bench_.reset();
    return Measurement{Outcome::kNotBuilt, "the workload's buffers do not fit in memory"};
  } catch (const UserError& error) {
    return Measurement{Outcome::kNotBuilt, error.what()};
  }

  Measurement Measure(const Job& job) try {
    return bench_->Measure(job);
  } catch (const std::bad_alloc&) {
    return {Outcome::kNotBuilt, "its buffers do not fit in memory"};
  }

  Channel& parent_;
  MakeBench make_bench_;
  Aliases aliases_;
  std::unique_ptr<Bench> bench_;
  int threads_ = 0;
};

// The context stays current, so a model's library takes the same GPU.
void ServeOnGpu(Channel& parent, bool trusting, int ordinal, const std::vector<Path>& files) {
  closefrom(STDERR_FILENO + 1);
  // A worker names its files by its own descriptors, which are about to be out of reach.
  std::vector<Descriptor> opened;
  std::vector<Path> readable;
  Aliases aliases;
  for (const Path& file : files)
    aliases[file] = readable.emplace_back(PathOf(opened.emplace_back(OpenForLoading(file))));
  BecomeExpendable();
  std::optional<std::string> unconfined = trusting ? std::nullopt : HideAllButGpuFiles(readable);
  runtime::Gpu gpu;
  if (!gpu.Open(ordinal) || !gpu.Enter()) {
    parent.Send(static_cast<char>(Greeting::kNoGpu) + std::string(runtime::LastError()));
    return;
  }
  if (!trusting && !unconfined) unconfined = EnterGpuSandbox();
  Server(parent, [&](int) { return std::make_unique<GpuBench>(gpu); }, aliases).Run(unconfined);
}

}  // namespace

void ServeParent(bool trusting, std::optional<int> gpu, const std::vector<Path>& files) {
  // A hung candidate must not outlive a killed parent.
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  // A sanitizer's handlers would turn a candidate's crash into an exit.
  for (const int fault : {SIGSEGV, SIGBUS, SIGILL, SIGFPE}) std::signal(fault, SIG_DFL);

  Channel parent((Descriptor(STDIN_FILENO)));
  if (gpu) return ServeOnGpu(parent, trusting, *gpu, files);
  const CacheSizes caches = ReadCacheSizes();
  Server(parent, [&](int threads) {
    return std::make_unique<CpuBench>(threads, caches);
  }).Run(EnterSandbox(files));
}

}  // namespace tunesmith
