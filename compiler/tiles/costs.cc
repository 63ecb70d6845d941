#include "compiler/tiles/costs.h"

#include <algorithm>

#include "compiler/expr/size.h"
#include "support/arithmetic.h"

namespace tunesmith {

bool HasSeparateAdders(const Target& target) {
  return target.name.starts_with("cpu:znver") && target.name >= "cpu:znver3";
}

int LanesOf(const Target& target, DType dtype) {
  return target.lanes * 4 / std::max(4, SizeOf(dtype));
}

int LanesOf(const Target& target, const Nest& nest) {
  const Expr& element = nest.term.defined() ? nest.term : nest.value;
  const bool is_bytes = element.op() == Op::kLoad && SizeOf(element.dtype()) == 1 &&
                        element.dtype() != DType::kBool &&
                        (!nest.term.defined() || Same(nest.value, nest.total));
  const bool is_in_line = is_bytes && !nest.spatial.empty() &&
                          FixedStrideOf(element.arg(0), nest.spatial.back().variable) == 1;
  return is_in_line ? 4 * target.lanes : LanesOf(target, element.dtype());
}

double VectorCycles(const Expr& e, const Axis& axis, int lanes) {
  double instructions = 0;
  Visit(e, [&](const Expr& node) {
    if (node.op() == Op::kLoad) {
      const std::optional<int64_t> stride = FixedStrideOf(node.arg(0), axis.variable);
      instructions += (stride == 0 || stride == 1 ? 1 : 2 * lanes) + (IsGuarded(node) ? 4 : 0);
    } else if (node.op() >= Op::kExp && node.op() <= Op::kPow) {
      instructions += 18;
    } else if (IsElementwise(node.op()) && node.dtype() != DType::kI64) {
      instructions += node.op() == Op::kDiv || node.op() == Op::kSqrt ? 8 : 1;
    }
  });
  return instructions / kVectorPipes;
}

double CyclesPerByte(const Target& target, double footprint) {
  // Other data competes for each cache.
  if (footprint <= 0.6 * static_cast<double>(target.l1_bytes)) return 0;
  return footprint <= 0.6 * static_cast<double>(target.l2_bytes) ? 1.0 / 32 : 1.0 / 12;
}

double HandoverCycles(const Target& target, double bytes, double footprint) {
  return 0.5 * bytes * CyclesPerByte(target, footprint);
}

double HandoverCycles(const Target& target, const Operand& temporary) {
  const double share =
      static_cast<double>(Typical(SpanOf(temporary))) * SizeOf(temporary.dtype) / target.threads;
  return HandoverCycles(target, share, share);
}

double ParallelCycles(const Target& target, double cycles, int64_t tasks) {
  constexpr double kRegionCycles = 2500;
  constexpr double kTaskCycles = 50;
  if (tasks == 1) return cycles;
  const double task = cycles / static_cast<double>(tasks) + kTaskCycles;
  const auto rounds = static_cast<double>(CeilDiv(tasks, target.threads));
  // Threads never run at quite the same speed, so the others wait for part of the last task.
  return target.threads == 1 ? rounds * task : (rounds + 0.2) * task + kRegionCycles;
}

int64_t TaskCount(const Target& target, int64_t per_thread) {
  return std::max<int64_t>(1, per_thread * target.threads);
}

}  // namespace tunesmith
