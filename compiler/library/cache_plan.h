#pragma once

#include "compiler/cache.h"
#include "compiler/library/memory_plan.h"

namespace tunesmith {

// The part of a plan that keeps a cache. Its state is in registers, which start at zero and last
// from one run to the next.
class CachePlan {
 public:
  // Gives the members their buffers, and writes the step that recalls their length.
  CachePlan(const Cache& cache, PlanWriter& writer, MemoryPlan& memory);

  // Once the call's sizes have been checked.
  void MakeRoom();
  // After all that can fail.
  void Commit();

 private:
  void Spread(const Cache::Member& member);

  const Cache& cache_;
  PlanWriter& writer_;
  MemoryPlan& memory_;
  Expr last_room_;
  Bindings remembered_;  // The length, then any other open size of a member.
};

}  // namespace tunesmith
