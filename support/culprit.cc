#include "support/culprit.h"

namespace tunesmith {

// Both are given up, but older databases have a failure of the reference as crashed or timed out.
Culprit CulpritOf(const Measurement& failure) {
  if (failure.outcome == Outcome::kOk || failure.outcome == Outcome::kWrong)
    return Culprit::kCandidate;
  if (failure.cause.starts_with(kTheReference)) return Culprit::kReference;
  return failure.outcome == Outcome::kGivenUp && failure.cause.starts_with(kTheAnchor)
             ? Culprit::kAnchor
             : Culprit::kCandidate;
}

}  // namespace tunesmith
