#include "measure/child.h"

#include <sys/prctl.h>
#include <unistd.h>

#include <csignal>

#include "measure/model_bench.h"
#include "measure/sandbox.h"
#include "measure/test_bench.h"
#include "measure/wire.h"
#include "support/subprocess.h"

namespace tunesmith {
namespace {

// Answers twice: when the reference has run, and when the candidate has.
void ServeJob(const Job& job, const CacheSizes& caches, std::optional<TestBench>& bench,
              Channel& parent) {
  std::optional<Measurement> failure;
  try {
    if (!bench || bench->threads() != job.threads) bench.emplace(job.threads, caches);
    bench->Prepare(job);
  } catch (const std::bad_alloc&) {
    failure = {Outcome::kNotBuilt, "the workload's buffers do not fit in memory"};
    bench.reset();
  }
  parent.Send("");
  parent.Send(Encode(failure ? *failure : bench->Measure(job)));
}

}  // namespace

void ServeParent(const std::vector<Path>& files) {
  // A hung candidate must not outlive a killed parent.
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  // A sanitizer's handlers would turn a candidate's crash into an exit.
  for (const int fault : {SIGSEGV, SIGBUS, SIGILL, SIGFPE}) std::signal(fault, SIG_DFL);

  const CacheSizes caches = ReadCacheSizes();
  Channel parent((Descriptor(STDIN_FILENO)));
  parent.Send(EnterSandbox(files).value_or(""));

  std::optional<TestBench> bench;
  while (const std::optional<std::string> message = parent.Receive(HUGE_VAL)) {
    const std::variant<Job, ModelJob> job = DecodeJob(*message);
    if (const auto* model = std::get_if<ModelJob>(&job)) {
      parent.Send(Encode(TimeModel(*model)));
    } else {
      ServeJob(std::get<Job>(job), caches, bench, parent);
    }
  }
}

}  // namespace tunesmith
