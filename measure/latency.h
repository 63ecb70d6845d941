#pragma once

#include <functional>
#include <vector>

namespace tunesmith {

// Something that runs once and returns the seconds that it took.
using Runner = std::function<double()>;

// Warms each runner up, then has them take turns for about `seconds`, so that all see the same
// drift. Returns the times of each. `after_turn` is told how many of the latest runs have counted.
std::vector<std::vector<double>> TimeInTurns(
    const std::vector<Runner>& runners, double seconds,
    const std::function<void(size_t runs)>& after_turn = {});

// How long that takes at the least, for each of several runners whose run takes `run_seconds`.
double LeastSecondsInTurns(double run_seconds);

}  // namespace tunesmith
