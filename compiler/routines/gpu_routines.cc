#include "compiler/routines/gpu_routines.h"

#include "compiler/expr/size.h"

namespace tunesmith {

std::optional<Kernel> GpuKernelFor(const Node& routine) {
  // The room for a row's best is fixed.
  constexpr int64_t kMostBest = 1 << 17;
  if (!routine.Is<kind::Routine>() || !routine.found.empty()) return std::nullopt;
  std::vector<KernelBuffer> arguments;
  for (const ValueRef& value : OperandsOf(routine))
    arguments.push_back({.dtype = value->dtype, .alignment = SizeOf(value->dtype)});
  LoopBuilder loops(std::move(arguments), SizesUsedBy(routine));
  switch (routine.As<kind::Routine>().routine) {
    case runtime::Routine::kIndices:
      WriteIndexCheck(loops, routine, routine.Is("check_indices"));
      break;
    case runtime::Routine::kTopK:
      if (RangeOf(routine.sizes[2]).max > kMostBest) return std::nullopt;
      WriteTopK(loops, routine);
      break;
    case runtime::Routine::kCumulate: WriteCumulation(loops, routine); break;
    default: return std::nullopt;
  }
  return std::move(loops).Finish();
}

}  // namespace tunesmith
