#pragma once

#include <deque>
#include <optional>

#include "measure/measurer.h"
#include "support/processor.h"
#include "support/subprocess.h"
#include "support/target.h"

namespace tunesmith {

// Measures on this machine, in a confined child process that is replaced when a candidate takes it
// down. Jobs run only within Collect, so the caller never compiles on the cores being timed.
class LocalMeasurer final : public Measurer {
 public:
  struct Options {
    double patience = 10;  // A candidate counts as hung this long after its time limit.
    bool require_sandbox = false;
    std::optional<int> gpu;  // The number of the one to measure on. Otherwise it is the CPU.
    Pulse pulse = ThrowIfInterrupted;  // If it throws, the job that is running is dropped.
  };

  LocalMeasurer() : LocalMeasurer(Options()) {}
  explicit LocalMeasurer(Options options);
  explicit LocalMeasurer(const Target& target);  // On the first GPU, if the target has one.

  size_t Capacity() const override { return 1; }
  void Submit(uint64_t id, Job job) override { queue_.emplace_back(id, std::move(job)); }
  std::vector<Result> Collect() override;
  ModelMeasurement MeasureModel(const ModelJob& job) override;

  Measurement Measure(const Job& job);

  // Starts the child ahead of the first job, and fails as that job would if it cannot.
  void Start();

  const std::string& device() const { return device_; }

  // The program that the child runs.
  static Path WorkerPath();

 private:
  // A stretch of a job, at the end of which the child answers.
  struct Phase {
    const char* culprit;
    double seconds;
  };

  template <typename Answer>
  Answer Ask(const std::string& request, const std::vector<Path>& files,
             const std::vector<Phase>& phases);
  bool Spawn(const std::vector<Path>& files);
  std::optional<Measurement> Autopsy(const char* culprit);

  Options options_;
  std::string device_;
  std::deque<std::pair<uint64_t, Job>> queue_;
  std::optional<Subprocess> child_;
};

// The exact model of a GPU, or else of the CPU.
std::string DeviceModel(std::optional<int> gpu);

// The widest instruction set that this machine runs.
Isa BestHostIsa();

// Fails with Status::kUnavailable unless this machine can run code for `target`.
void ExpectRunnable(const Target& target);

}  // namespace tunesmith
