#pragma once

#include <deque>

#include "scheduler/scheduler.h"

namespace tunesmith {

// The target of a miss. Refuses one that no build asks for.
Target TargetOfMiss(const Platform& platform);

// What a miss costs its builds, by a rough count of the workload's time. It orders misses before
// any has been timed. Refuses a miss that cannot be tuned.
double CostOf(const Miss& miss);

// Misses of one platform, as the workloads of the models that had them. Each build counts as a
// further use.
class MissedModels {
 public:
  explicit MissedModels(const std::vector<Miss>& misses);

  const Portfolios& portfolios() const { return portfolios_; }

 private:
  std::deque<Task> tasks_;
  Portfolios portfolios_;
};

// What a model of that one layer would have.
int64_t WeightBytesOf(const Workload& workload);

// Fails unless a kernel that is known to be good can be measured. Without that, a failure is no
// fault of a miss.
void ExpectWorking(Measurer& measurer, const Target& target);

// The keys that have records, but only of earlier versions of their sketches. Builds of this
// release would miss them. It reads the whole store.
std::vector<Key> OutdatedKeys(Store& store);

}  // namespace tunesmith
