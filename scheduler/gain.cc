#include "scheduler/gain.h"

#include <algorithm>
#include <cmath>

#include "support/arithmetic.h"

namespace tunesmith {

// By the sign test, which assumes nothing of the noise: the median lies between these two order
// statistics 99 times in 100. Where two copies of one library lie in memory can make up to 1%.
Gain GainOf(std::vector<double> speedups) {
  constexpr double kDeviations = 2.58;
  constexpr double kLeastGain = 1.01;
  if (speedups.empty()) return {};
  std::ranges::sort(speedups);
  const auto count = static_cast<double>(speedups.size());
  const auto outside =
      static_cast<size_t>(std::max(0.0, (count - kDeviations * std::sqrt(count)) / 2 - 0.5));
  const double median = Median(speedups);
  const bool faster = speedups[outside] > 1 && median > kLeastGain;
  const bool slower =
      speedups.rbegin()[static_cast<ptrdiff_t>(outside)] < 1 && median < 1 / kLeastGain;
  return {median, !faster && !slower};
}

Gain GainOf(const ModelMeasurement& measurement) {
  const std::vector<std::vector<double>>& turns = measurement.turns;
  std::vector<double> speedups;
  for (size_t turn = 0; turn + 1 < turns.size(); turn += 2)
    speedups.push_back(turns[turn].at(0) / std::max(turns[turn + 1].at(0), 1e-12));
  return GainOf(std::move(speedups));
}

}  // namespace tunesmith
