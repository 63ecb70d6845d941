#pragma once

#include <functional>

#include "support/job.h"
#include "support/trial.h"

namespace tunesmith {

// Runs jobs in this process, which a bad candidate can take down.
class Bench {
 public:
  virtual ~Bench() = default;

  // Runs the reference, unless its result is still here. Comes before each Measure.
  virtual void Prepare(const Job& job) = 0;

  // After a result of kCrashed or kTimedOut, the process is of no more use.
  virtual Measurement Measure(const Job& job) = 0;
};

// Runs the candidate in turns with the anchor, if the job has one, for as long as the job asks.
// Each function runs once, and returns the seconds that it took.
Measurement TimeAgainstAnchor(const Job& job, const std::function<double()>& candidate,
                              const std::function<double()>& anchor);

}  // namespace tunesmith
