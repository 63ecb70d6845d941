#pragma once

#include <map>
#include <optional>
#include <vector>

#include "compiler/schedules/space.h"

namespace tunesmith {

// Proposes candidates for one workload: first those that the analytical estimate ranks best, then
// mostly mutations of the fastest measured so far.
class Search {
 public:
  // `hints`, such as the winners of similar workloads, are proposed before anything else.
  Search(const ScheduleSpace& space, uint64_t seed, std::vector<Schedule> hints = {});

  // Schedules that have been neither proposed nor observed. Fewer than `count` once they run out.
  std::vector<Schedule> Propose(size_t count);

  // `cost` is in any one unit, and is missing for a failure. It replaces an earlier one.
  void Observe(const Schedule& schedule, std::optional<double> cost);

  // The measured schedules, the cheapest first.
  std::vector<std::pair<double, Schedule>> Best(size_t count) const;

 private:
  std::optional<Schedule> Next();
  std::optional<Schedule> NextByEstimate();
  std::optional<Schedule> NextMutation();
  double Chance() { return std::uniform_real_distribution<>()(random_); }

  const ScheduleSpace& space_;
  Random random_;
  std::vector<Schedule> hints_;
  std::map<Schedule, std::optional<double>> seen_;
};

}  // namespace tunesmith
