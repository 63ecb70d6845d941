#include "measure/local_measurer.h"

#include <csignal>
#include <fstream>
#include <map>

#include "measure/child.h"
#include "measure/wire.h"
#include "runtime/hardware.h"
#include "support/interrupt.h"

namespace tunesmith {
namespace {

// Generous: the time for one run by scalar code that misses the cache all the time.
double SlowestRunSeconds(const Problem& problem) {
  double operations = problem.flops;
  for (const BufferDescription& buffer : problem.buffers)
    operations += 4 * static_cast<double>(buffer.elements);
  return operations / 2e8;
}

}  // namespace

Path LocalMeasurer::WorkerPath() { return ProgramFolder() / "tune-worker"; }

std::string LocalMeasurer::Device() {
  std::map<std::string, std::string> fields;
  std::ifstream info("/proc/cpuinfo");
  for (std::string line; std::getline(info, line) && !line.empty();) {
    const size_t colon = line.find(": ");
    if (colon != std::string::npos)
      fields[line.substr(0, line.find('\t'))] = line.substr(colon + 2);
  }
  if (fields.contains("model name")) return fields["model name"];
  return fmt::format("Arm implementer {} part {}", fields["CPU implementer"], fields["CPU part"]);
}

Measurement LocalMeasurer::Measure(const Job& job) {
  for (int attempt = 0; attempt < 2; ++attempt) {
    if (std::optional<Measurement> measurement = Attempt(job)) return *measurement;
    ThrowIfInterrupted();
  }
  Fail(Status::kUnavailable,
       "the measuring process keeps being killed\n  the machine may be out of memory");
}

std::optional<Measurement> LocalMeasurer::Attempt(const Job& job) {
  if (!child_) child_.emplace(std::vector<std::string>{WorkerPath(), kChildFlag});
  Channel& channel = child_->channel();
  const double run_seconds = SlowestRunSeconds(job.problem);
  const double limit = patience_ + job.min_seconds + run_seconds * (job.min_runs + 1);

  // The child answers twice: when the reference has run, and when the candidate has.
  const bool prepared = channel.Send(Encode(job)) && channel.Receive(60 + 10 * run_seconds);
  if (const std::optional<std::string> reply = prepared ? channel.Receive(limit) : std::nullopt) {
    return DecodeMeasurement(*reply);
  }

  const bool hung = channel.failure() == Channel::Failure::kTimedOut;
  const Subprocess::Ending ending = child_->Stop();
  child_.reset();
  const char* culprit = prepared ? "it" : "the reference";
  if (hung)
    return Measurement{Outcome::kTimedOut, fmt::format("{} did not finish in time", culprit)};
  if (ending.signal == 0) {
    Fail(Status::kUnavailable, "the measuring process {} ended with {}", WorkerPath().string(),
         ending.description);
  }
  if (ending.signal == SIGKILL || ending.signal == SIGTERM || ending.signal == SIGINT)
    return std::nullopt;
  return Measurement{Outcome::kCrashed, fmt::format("{} crashed: {}", culprit, ending.description)};
}

void ExpectRunnable(const Target& target) {
  if (const char* feature = runtime::MissingFeature(target.isa)) {
    Fail(Status::kUnavailable, "this machine cannot run code for {}: its CPU lacks {}", target.name,
         feature);
  }
}

}  // namespace tunesmith
