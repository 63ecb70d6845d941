#pragma once

#include "client/tuning/options.h"
#include "client/workspace.h"

namespace tunesmith {

// The open misses of one platform, the costliest first.
struct Backlog {
  std::vector<std::pair<double, Miss>> misses;  // With their costs.
  std::optional<Placement> placement;
  std::string obstacle;  // If it has no placement.

  double CostOfFirst(size_t count = SIZE_MAX) const;
};

// Finds out which misses there are to tune, what they cost, and where they can be measured. It
// takes only those that --target and --threads allow.
class MissDesk {
 public:
  // Fails unless the database can be written.
  explicit MissDesk(const TuneOptions& options);

  struct Look {
    std::map<Platform, Backlog> backlogs;
    std::vector<MissMark> refused;  // Those that it has just found it cannot tune, and has marked.
  };
  // New misses that it does not get to within `seconds` are left for the next look.
  Look TakeALook(double seconds = HUGE_VAL);

  // If the last look found a server with no worker at all, waits for one, and returns true.
  bool AwaitAnyWorker(const Platform& wanted);

  // Makes misses of up to `count` outdated records for each placement that `is_idle`.
  void ReportOutdated(size_t count, const std::function<bool(const Placement&)>& is_idle);

 private:
  bool IsWanted(const Key& key) const;
  void Place(const Platform& platform, Backlog& backlog) const;

  std::vector<PlatformWish> wishes_;  // None stands for all.
  std::optional<int> threads_;
  std::unique_ptr<Connection> server_;
  std::unique_ptr<Store> store_;
  std::vector<Hardware> workers_;           // Or this machine's.
  std::map<Key, double> costs_of_a_build_;  // Of the misses that the last look accepted.
  std::optional<Stopwatch> since_sweep_;
  std::map<Platform, std::vector<Key>> outdated_;
};

}  // namespace tunesmith
