#include "measure/bench.h"

#include <algorithm>

#include "support/arithmetic.h"
#include "support/stopwatch.h"

namespace tunesmith {

Measurement TimeAgainstAnchor(const Job& job, const std::function<double()>& candidate,
                              const std::function<double()>& anchor) {
  constexpr size_t kMaxRuns = 200;
  constexpr double kLeastSeconds = 1e-9;
  std::vector<double> times;
  std::vector<double> ratios;
  const Stopwatch total;
  do {
    // Each goes first in turn, so that neither gains from its place.
    const bool anchor_first = times.size() % 2 == 0;
    double anchor_seconds = job.anchor && anchor_first ? anchor() : 0;
    times.push_back(std::max(candidate(), kLeastSeconds));
    if (job.anchor && !anchor_first) anchor_seconds = anchor();
    ratios.push_back(job.anchor ? times.back() / std::max(anchor_seconds, kLeastSeconds) : 1);
  } while (std::ranges::min(ratios) < job.give_up_ratio && times.size() < kMaxRuns &&
           (times.size() < job.min_runs || total.Seconds() < job.min_seconds));
  return {.seconds = Median(times), .ratio = Median(ratios)};
}

}  // namespace tunesmith
