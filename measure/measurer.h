#pragma once

#include <string>

#include "support/job.h"
#include "support/trial.h"

namespace tunesmith {

// Checks candidates, then times them. A candidate that fails is a result, not an error.
class Measurer {
 public:
  virtual ~Measurer() = default;

  // The exact model of the hardware that it measures on.
  virtual std::string Device() = 0;

  virtual Measurement Measure(const Job& job) = 0;
};

}  // namespace tunesmith
