#pragma once

#include <functional>
#include <map>
#include <optional>
#include <vector>

#include "compiler/sketches/space.h"

namespace tunesmith {

enum class Strategy : uint8_t { kEvolution, kRandom };

// Proposes candidates for one workload, and keeps what they were measured at.
//
// Evolution breeds schedules from the fastest so far, for a few generations under a prediction
// alone, and proposes the best of them. Random search is the baseline: it heeds nothing.
class Search {
 public:
  // Costs in any one unit.
  using Predict = std::function<std::vector<double>(const std::vector<Schedule>&)>;

  struct Options {
    Strategy strategy = Strategy::kEvolution;
    uint64_t seed = 0;
    std::vector<Schedule> hints;  // Such as the winners of similar workloads. They come first.
    Predict predict;              // By default, the analytical estimate.
  };

  // A descent tries each single step from the fastest schedule, and evolves once none is left.
  enum class Phase : uint8_t { kExplore, kDescend };

  Search(const ScheduleSpace& space, Options options);

  // Schedules that have been neither proposed nor observed. Fewer than `count` once they run out.
  std::vector<Schedule> Propose(size_t count, Phase phase = Phase::kExplore);

  // `cost` is in any one unit, and is missing for a failure. It replaces an earlier one.
  void Observe(const Schedule& schedule, std::optional<double> cost);

  // The measured schedules, the cheapest first.
  std::vector<std::pair<double, Schedule>> Best(size_t count) const;

 private:
  using Schedules = std::vector<Schedule>;

  Schedules Evolve();
  Schedules MutationsOf(const Schedules& parents, size_t count);
  Schedules Rivals() const;
  Schedules Ranked(Schedules schedules) const;
  const Schedule& FavouringTheFirst(const Schedules& schedules);
  Schedules Fastest(size_t count) const;

  const ScheduleSpace& space_;
  Options options_;
  Random random_;
  std::map<Schedule, std::optional<double>> seen_;
};

}  // namespace tunesmith
