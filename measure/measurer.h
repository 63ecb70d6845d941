#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "support/job.h"
#include "support/trial.h"

namespace tunesmith {

// Checks candidates, then times them. A candidate that fails is a result, not an error.
class Measurer {
 public:
  struct Result {
    uint64_t job = 0;
    std::string device;  // The exact model of the hardware that measured it.
    Measurement measurement;
  };

  virtual ~Measurer() = default;

  // How many jobs have to be outstanding to keep the hardware busy while the caller builds more.
  virtual size_t Capacity() const = 0;

  // Hands over a job, which may or may not start before Collect. No two have the same `id`.
  virtual void Submit(uint64_t id, Job job) = 0;

  // Waits for at least one outstanding job. Each is returned once, in any order.
  virtual std::vector<Result> Collect() = 0;

  // No job may be outstanding.
  virtual ModelMeasurement MeasureModel(const ModelJob& job) = 0;
};

}  // namespace tunesmith
