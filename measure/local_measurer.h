#pragma once

#include <optional>

#include "measure/measurer.h"
#include "support/subprocess.h"
#include "support/target.h"

namespace tunesmith {

// Measures on this machine, in a child process that is replaced when a candidate takes it down.
class LocalMeasurer final : public Measurer {
 public:
  // A candidate counts as hung after `patience` seconds, plus time for its arithmetic.
  explicit LocalMeasurer(double patience = 10) : patience_(patience) {}

  std::string Device() override;
  Measurement Measure(const Job& job) override;

  // The program that the child runs.
  static Path WorkerPath();

 private:
  // Nothing if something outside ended the child, which is no fault of the candidate's.
  std::optional<Measurement> Attempt(const Job& job);

  double patience_;
  std::optional<Subprocess> child_;
};

// Fails with Status::kUnavailable unless this machine can run code for `target`.
void ExpectRunnable(const Target& target);

}  // namespace tunesmith
