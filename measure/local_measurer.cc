#include "measure/local_measurer.h"

#include <csignal>

#include "measure/child.h"
#include "measure/gpu_bench.h"
#include "measure/wire.h"
#include "runtime/hardware.h"
#include "support/culprit.h"
#include "support/text.h"

namespace tunesmith {
namespace {

constexpr double kStartSeconds = 60;

[[noreturn]] void KeepsBeingKilled() {
  Fail(Status::kUnavailable,
       "the measuring process keeps being killed\n  the machine may be out of memory");
}

// A library waits for its GPU for ever, so only its process can be given a limit. Each has to be
// loaded first.
double TimeLimitOnGpu(const ModelJob& job) {
  constexpr double kRuns = 10;
  const auto libraries = static_cast<double>(job.libraries.size());
  return job.seconds + libraries * (kStartSeconds + GpuTimeLimit(kRuns * job.flops));
}

}  // namespace

LocalMeasurer::LocalMeasurer(Options options)
    : options_(std::move(options)), device_(DeviceModel(options_.gpu)) {}

LocalMeasurer::LocalMeasurer(const Target& target)
    : LocalMeasurer(Options{.gpu = target.gpu ? std::optional(0) : std::nullopt}) {}

Path LocalMeasurer::WorkerPath() { return ProgramFolder() / "tune-worker"; }

void LocalMeasurer::Start() {
  if (child_ || Spawn({})) return;
  Autopsy(nullptr);
  KeepsBeingKilled();
}

std::vector<Measurer::Result> LocalMeasurer::Collect() {
  Check(!queue_.empty(), "there is no job to collect");
  const auto [id, job] = std::move(queue_.front());
  queue_.pop_front();
  return {{id, device_, Measure(job)}};
}

Measurement LocalMeasurer::Measure(const Job& job) {
  auto result = Ask<Measurement>(Encode(job), {},
                                 {{kTheReference, ReferenceTimeLimit(job)},
                                  {"it", options_.patience + CandidateTimeLimit(job)}});
  if (CulpritOf(result) == Culprit::kReference) result.outcome = Outcome::kGivenUp;
  if (result.outcome != Outcome::kCrashed || !job.anchor) return result;

  // The two took turns in one process, so the anchor has to clear itself.
  Job alone = job;
  alone.candidate = *std::exchange(alone.anchor, std::nullopt);
  const Measurement own = Measure(alone);
  if (own.outcome != Outcome::kCrashed) return result;
  return {Outcome::kGivenUp, fmt::format("{} failed by itself: {}", kTheAnchor, own.cause)};
}

// A child reads only the files that it was started with, so each model has one of its own.
ModelMeasurement LocalMeasurer::MeasureModel(const ModelJob& job) {
  child_.reset();
  const double limit = options_.gpu ? TimeLimitOnGpu(job) : TimeLimit(job);
  auto answer = Ask<ModelMeasurement>(Encode(job), FilesOf(job), {{"the model", limit}});
  child_.reset();
  return answer;
}

template <typename Answer>
Answer LocalMeasurer::Ask(const std::string& request, const std::vector<Path>& files,
                          const std::vector<Phase>& phases) try {
  for (int attempt = 0; attempt < 2; ++attempt) {
    const char* culprit = nullptr;
    std::optional<std::string> reply;
    if ((child_ || Spawn(files)) && child_->channel().Send(request, kStartSeconds)) {
      for (const Phase& phase : phases) {
        culprit = phase.culprit;
        if (!(reply = child_->channel().Receive(phase.seconds, kMaxAnswerBytes))) break;
      }
    }
    if (reply) {
      Answer answer;
      if (!Decode(*reply, answer))
        answer = {Outcome::kCrashed, "it garbled the measuring process's answer"};
      // A GPU's error sticks to the process, as may whatever a wrong candidate has overwritten.
      if (answer.outcome == Outcome::kCrashed || (options_.gpu && answer.outcome != Outcome::kOk))
        child_.reset();
      return answer;
    }
    if (const std::optional<Measurement> failure = Autopsy(culprit))
      return {failure->outcome, failure->cause};
    options_.pulse();
  }
  KeepsBeingKilled();
} catch (...) {
  child_.reset();  // It may be in the middle of the job.
  throw;
}

// False if the child did not get as far as its greeting.
bool LocalMeasurer::Spawn(const std::vector<Path>& files) {
  std::vector<std::string> command = {WorkerPath(),
                                      options_.require_sandbox ? kChildFlag : kTrustingChildFlag,
                                      std::to_string(options_.gpu.value_or(-1))};
  command.insert(command.end(), files.begin(), files.end());
  child_.emplace(command, options_.pulse);
  const std::string greeting =
      child_->channel().Receive(kStartSeconds, kMaxAnswerBytes).value_or("");
  if (greeting.empty()) return false;
  const auto kind = static_cast<Greeting>(greeting[0]);
  if (kind == Greeting::kReady || (kind == Greeting::kUnconfined && !options_.require_sandbox))
    return true;
  child_.reset();
  const std::string reason = Printable(greeting.substr(1));
  if (kind == Greeting::kNoGpu) Fail(Status::kUnavailable, "{}", reason);
  Fail(Status::kUnavailable,
       "cannot confine the measuring process: {}\n  a worker runs other people's code, and needs "
       "a kernel with seccomp filters{}",
       reason, options_.gpu ? " and Landlock (Linux 5.13), both allowed in any container" : "");
}

// Ends a child that has stopped answering. `culprit` is the code that it was running, if any.
// Nothing if the cause lay outside, which is no fault of the job's.
std::optional<Measurement> LocalMeasurer::Autopsy(const char* culprit) {
  const bool hung = child_->channel().failure() == Channel::Failure::kTimedOut;
  const Subprocess::Ending ending = child_->Stop();
  child_.reset();
  if (ending.signal == SIGSTOP) return std::nullopt;
  if (hung && culprit != nullptr)
    return Measurement{Outcome::kTimedOut, fmt::format("{} did not finish in time", culprit)};
  if (ending.signal == SIGKILL || ending.signal == SIGTERM || ending.signal == SIGINT)
    return std::nullopt;
  if (ending.signal == 0 || culprit == nullptr) {
    Fail(Status::kUnavailable, "the measuring process {} ended with {}", WorkerPath().string(),
         ending.description);
  }
  return Measurement{Outcome::kCrashed, fmt::format("{} crashed: {}", culprit, ending.description)};
}

std::string DeviceModel(std::optional<int> gpu) {
  return gpu ? DescribeGpu(*gpu).name : HostDeviceModel();
}

Isa BestHostIsa() {
  for (const Isa isa : {Isa::kNeon, Isa::kAvx512, Isa::kAvx2}) {
    if (runtime::MissingFeature(isa) == nullptr) return isa;
  }
  ExpectRunnable({.name = "any target", .isa = Isa::kSse4});
  return Isa::kSse4;
}

void ExpectRunnable(const Target& target) {
  if (target.gpu) ExpectOfGpu(runtime::CanRun(DescribeGpu(0), target.gpu->sm));
  if (const char* feature = runtime::MissingFeature(target.isa, target.features)) {
    Fail(Status::kUnavailable, "this machine cannot run code for {}: its CPU lacks {}", target.name,
         feature);
  }
}

}  // namespace tunesmith
