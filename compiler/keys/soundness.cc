#include "compiler/keys/soundness.h"

#include <algorithm>
#include <ranges>

#include "compiler/expr/size.h"

namespace tunesmith {
namespace {

// Whether emitters have that operation on that type.
bool Takes(Op op, DType dtype) {
  if (op == Op::kCast || op == Op::kBitcast || op == Op::kSelect) return true;
  if (IsNarrow(dtype) || IsHalf(dtype)) return false;
  if (op >= Op::kSqrt) return IsFloat(dtype);
  const bool is_on_bits = op == Op::kRem || (op >= Op::kAnd && op <= Op::kShiftRight);
  return !is_on_bits || !IsFloat(dtype);
}

void ExpectTypesFit(const Expr& e) {
  if (e.op() == Op::kRead) {
    for (const Expr& index : IndicesOf(e)) {
      if (index.dtype() != DType::kI64) Refuse("it has {} for an index", Name(index.dtype()));
    }
  }
  if (!IsElementwise(e.op())) return;
  if (e.op() == Op::kSelect && e.arg(0).dtype() != DType::kBool)
    Refuse("it has {} for a condition", Name(e.arg(0).dtype()));
  if (!Takes(e.op(), e.arg(0).dtype()))
    Refuse("its arithmetic does not take {}", Name(e.arg(0).dtype()));
}

bool IsEmpty(const Operand& operand) { return IsInteger(Product(operand.shape), 0); }

// Threads would race for an element that has two places.
bool Overlaps(const Operand& operand) {
  const AxisOrder order = OrderOf(operand.strides);
  int64_t span = 1;
  for (const int axis : std::views::reverse(order)) {
    const int64_t size = AsInteger(operand.shape[axis]).value();
    const int64_t stride = AsInteger(operand.strides[axis]).value();
    if (size > 1 && stride < span) return true;
    span += (size - 1) * stride;
  }
  return false;
}

}  // namespace

void ExpectSound(const Workload& workload) {
  for (const Stage& stage : workload.stages) {
    Visit(stage.value, ExpectTypesFit);
    if (stage.term.defined())
      Visit(Combine(stage.reducer, stage.total, stage.term), ExpectTypesFit);
  }
  Verify(workload);
  // Import folds all other nodes that have an empty result.
  if (IsEmpty(workload.operands[0]) &&
      (workload.stages.size() > 1 || workload.stages[0].term.defined()))
    Refuse("its result is empty");
  if (!IsEmpty(workload.operands[0]) && Overlaps(workload.operands[0]))
    Refuse("the strides of its result make elements overlap");
  for (const Operand& operand : workload.operands) {
    const bool is_constant = operand.role == Operand::Role::kConstant;
    if (is_constant && !SameLayout(operand.shape, operand.strides, RowMajorStrides(operand.shape)))
      Refuse("a constant is not row-major");
    if (operand.bound != 0 && !is_constant) Refuse("only constant weights have a bound");
  }
  // Verify cannot tell where an index leads that is wrapped or clamped to its axis.
  for (const Stage& stage : workload.stages) {
    if (PointsIn(stage.spatial + stage.reduced) == 0) continue;
    for (const Expr& read : ReadsOf(stage)) {
      if (!read->padded && IsEmpty(workload.operands[SourceOf(read)]))
        Refuse("it reads an empty tensor");
    }
  }
}

}  // namespace tunesmith
