#include "compiler/forms/constants.h"

#include <algorithm>

namespace tunesmith {

bool PacksAtCompileTime(const Workload& workload, int operand) {
  int64_t reads = 0;
  for (const Stage& stage : workload.stages)
    reads += std::ranges::count(ReadsOf(stage), operand, SourceOf);
  return workload.operands[operand].role == Operand::Role::kConstant && reads == 1;
}

}  // namespace tunesmith
