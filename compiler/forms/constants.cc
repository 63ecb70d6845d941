#include "compiler/forms/constants.h"

#include <algorithm>

namespace tunesmith {

bool PacksAtCompileTime(const Workload& workload, int operand) {
  Exprs reads;
  for (const Stage& stage : workload.stages) {
    std::ranges::copy_if(ReadsOf(stage), std::back_inserter(reads),
                         [&](const Expr& read) { return SourceOf(read) == operand; });
  }
  return workload.operands[operand].role == Operand::Role::kConstant && reads.size() == 1 &&
         std::ranges::none_of(workload.sizes,
                              [&](const Expr& size) { return DependsOn(reads[0], size); });
}

}  // namespace tunesmith
