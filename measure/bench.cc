#include "measure/bench.h"

#include <algorithm>
#include <cmath>

#include "support/arithmetic.h"
#include "support/stopwatch.h"

namespace tunesmith {
namespace {

// The runs that a job asks for suit common noise. A steady ratio needs fewer, and a shaky one more.
bool NeedsMoreRuns(const Job& job, const std::vector<double>& ratios) {
  constexpr size_t kFewestToJudge = 3;
  constexpr double kSteady = 0.003;
  constexpr double kShaky = 0.04;
  const size_t runs = ratios.size();
  if (!job.anchor || runs < kFewestToJudge) return runs < job.min_runs;
  // About the standard error of the median.
  const double error =
      (Quantile(ratios, 0.75) - Quantile(ratios, 0.25)) / Median(ratios) / std::sqrt(runs);
  const size_t asked = job.min_runs;
  return runs < (error < kSteady ? (asked + 1) / 2 : error > kShaky ? 2 * asked : asked);
}

// One short run proves nothing: an interruption can make it several times as long.
bool HasClearlyLost(const Job& job, const std::vector<double>& times,
                    const std::vector<double>& ratios) {
  constexpr double kLongestInterruption = 0.005;
  if (std::ranges::min(ratios) < job.give_up_ratio) return false;
  return times.size() > 1 || times[0] * (1 - job.give_up_ratio / ratios[0]) > kLongestInterruption;
}

}  // namespace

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
  } while (!HasClearlyLost(job, times, ratios) && times.size() < kMaxRuns &&
           (NeedsMoreRuns(job, ratios) || total.Seconds() < job.min_seconds));
  return {.seconds = Median(times), .ratio = Median(ratios)};
}

}  // namespace tunesmith
