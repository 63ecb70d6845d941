#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "compiler/library/memory_plan.h"
#include "compiler/pipeline.h"

namespace tunesmith {

// The part of a plan that takes its open sizes from a call's inputs.
class InputSizes {
 public:
  // Writes the plan's first steps, which check that dimensions of one name agree.
  InputSizes(const Model& model, PlanWriter& writer, MemoryPlan& memory);

  const std::vector<runtime::Port>& ports() const { return ports_; }

  // Notes that a variable is computed from `size`.
  void Derive(const Expr& variable, const Expr& size) { inputs_[variable.get()] = Behind(size); }

  // For the message of a check: the inputs whose sizes decide it, if any.
  std::string Blame(const Expr& condition) const;

 private:
  std::set<std::string> Behind(const Expr& size) const;

  std::vector<runtime::Port> ports_;
  std::map<const ExprNode*, std::set<std::string>> inputs_;  // Their quoted names, by variable.
};

}  // namespace tunesmith
