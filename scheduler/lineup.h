#pragma once

#include <array>
#include <set>
#include <string>
#include <vector>

#include "scheduler/followers.h"
#include "scheduler/scheduler.h"

namespace tunesmith {

// With the baseline. Each costs as much as writing the model's weights.
constexpr size_t kMaxContestLibraries = 5;

// Which contender is timed in which library of a contest. Library 0, the baseline, has the anchors.
// So do the others, but for their entries.
struct Lineup {
  struct Entry {
    const TunedTask* tuned;
    Schedule schedule;
    size_t library;
  };

  std::vector<Entry> entries;
  size_t libraries = 1;
  std::set<std::string> kernels;  // To time: those with entries, and their followers.
  std::array<std::set<std::string>, kMaxContestLibraries> affected;  // The same, by library.
};

// No entry of a library follows another, and no two have a follower in common. So every change in a
// kernel's time has one cause. Places go by the time at stake, and a task's contenders in their
// order. Those that get none are left to the next run.
Lineup DrawLineup(const std::vector<TunedTask>& tasks, const Followers& followers);

}  // namespace tunesmith
