#include "measure/latency.h"

#include <algorithm>
#include <chrono>
#include <thread>

#include "support/stopwatch.h"

namespace tunesmith {
namespace {

constexpr int kMinRounds = 5;
constexpr size_t kEnoughRuns = 20'000;
constexpr double kTurnSeconds = 0.03;
constexpr double kLongRunSeconds = 0.25;

}  // namespace

std::vector<std::vector<double>> TimeInTurns(const std::vector<Runner>& runners, double seconds,
                                             const std::function<void(size_t)>& after_turn) {
  std::vector<double> first_times;
  first_times.reserve(runners.size());
  for (const Runner& run : runners) first_times.push_back(run());

  std::vector<std::vector<double>> times(runners.size());
  const Stopwatch total;
  for (int round = 0;
       round < kMinRounds || (total.Seconds() < seconds && times[0].size() < kEnoughRuns);
       ++round) {
    for (size_t index = 0; index < runners.size(); ++index) {
      if (runners.size() > 1) {
        // The last runner's threads have to fall asleep, and this one's data to return to cache.
        std::this_thread::sleep_for(std::chrono::milliseconds(2));
        if (first_times[index] < kLongRunSeconds) runners[index]();
      }
      const size_t before = times[index].size();
      const Stopwatch turn;
      do {
        times[index].push_back(runners[index]());
      } while (turn.Seconds() < kTurnSeconds);
      if (after_turn) after_turn(times[index].size() - before);
    }
  }
  return times;
}

double LeastSecondsInTurns(double run_seconds) {
  const double warming = run_seconds < kLongRunSeconds ? run_seconds : 0;
  return run_seconds + kMinRounds * (warming + std::max(run_seconds, kTurnSeconds));
}

}  // namespace tunesmith
