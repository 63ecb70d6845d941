#include "compiler/forms/dense_convolution.h"

#include <algorithm>

#include "compiler/expr/size.h"
#include "compiler/forms/constants.h"

namespace tunesmith {
namespace {

// Whether the input sees the two axes only through stride * position + tap.
bool SlidesWith(const Expr& input, const DenseConvolution::Slide& slide) {
  Exprs indices = {input.arg(0)};
  for (const Expr& condition : IsGuarded(input) ? Conjuncts(input.arg(1)) : Exprs()) {
    if (condition.args().size() != 2) return false;
    indices.insert(indices.end(), condition.args().begin(), condition.args().end());
  }
  return std::ranges::all_of(indices, [&](const Expr& index) {
    const std::optional<Expr> step = StrideOf(index, slide.tap.variable);
    const std::optional<Expr> leap = StrideOf(index, slide.position.variable);
    return step && leap && IsSize(*step) && IsSize(*leap) && SameSize(*step * slide.stride, *leap);
  });
}

bool IsPlainProduct(const Workload& workload, const Nest& nest) {
  if (nest.reducer != Reducer::kSum || nest.term.op() != Op::kMul) return false;
  const Expr& input = Unwidened(nest.term.arg(0));
  const Expr& weights = Unwidened(nest.term.arg(1));
  if (input.op() != Op::kLoad || weights.op() != Op::kLoad || IsGuarded(weights) ||
      !PacksAtCompileTime(workload, SourceOf(weights)))
    return false;
  if (nest.term.dtype() == DType::kI32)
    return input.dtype() == DType::kU8 && weights.dtype() == DType::kI8;
  return nest.term.dtype() == DType::kF32 && IsFloat(input.dtype()) &&
         (nest.value.dtype() == DType::kF32 || IsHalf(nest.value.dtype())) &&
         (!IsGuarded(input) || Same(input.arg(2), Identity(Reducer::kSum, input.type())));
}

// Folds the axis of a grouped convolution's groups into that of its filters.
bool FoldGroups(Nest& nest, int64_t& groups) {
  const Axis group = nest.spatial.rbegin()[1];
  Axis& filter = nest.spatial.back();
  const Expr& input = Unwidened(nest.term.arg(0));
  if (!DependsOn(nest.term.arg(1), group.variable)) return true;
  if (FixedStrideOf(input.arg(0), group.variable) != AsInteger(nest.reduced.back().extent) ||
      (IsGuarded(input) && DependsOn(input.arg(1), group.variable)))
    return false;
  // All else has to see the two axes as one.
  Nest rest = nest;
  rest.spatial = {group, filter};
  rest.term = nest.term.arg(1);
  if (MergeAxes(rest).spatial.size() != 1) return false;

  groups = *AsInteger(group.extent);
  filter.extent = filter.extent * groups;
  nest.spatial.erase(nest.spatial.end() - 2);
  nest = Substituted(nest, {{group.variable, 0}});
  return true;
}

}  // namespace

std::optional<DenseConvolution> MatchDenseConvolution(const Workload& workload) {
  if (workload.stages.size() != 1 || !HasOnlyOpenSizes(workload)) return std::nullopt;
  int64_t groups = 1;
  Nest nest = Flatten(workload, workload.stages[0]);
  if (!IsPlainProduct(workload, nest) || nest.spatial.size() < 2 || nest.reduced.size() < 2 ||
      nest.reduced.size() > 3 || PointsIn(nest.spatial + nest.reduced) == 0 ||
      DependsOn(nest.term.arg(0), nest.spatial.back().variable) || !FoldGroups(nest, groups))
    return std::nullopt;
  DenseConvolution form{.workload = workload,
                        .nest = nest,
                        .input = Unwidened(nest.term.arg(0)),
                        .weights = Unwidened(nest.term.arg(1)),
                        .pixels = {nest.spatial.begin(), nest.spatial.end() - 1},
                        .filter = nest.spatial.back(),
                        .channel = nest.reduced.back(),
                        .groups = groups};
  const auto moves_weights = [&](const Axis& axis) {
    return DependsOn(form.weights, axis.variable);
  };
  if (std::ranges::any_of(form.pixels, moves_weights) ||
      FixedStrideOf(form.input.arg(0), form.channel.variable) != 1 ||
      (IsGuarded(form.input) && DependsOn(form.input.arg(1), form.channel.variable))) {
    return std::nullopt;
  }
  form.slides[0] = {{Variable("row"), 1}, {Variable("tap"), 1}};
  Axes free = form.pixels;
  const Axes taps(nest.reduced.begin(), nest.reduced.end() - 1);
  for (size_t index = 0; index < taps.size(); ++index) {
    DenseConvolution::Slide& slide = form.slides[2 - taps.size() + index];
    const auto position = std::ranges::find_if(free, [&](const Axis& axis) {
      return SlidesWith(form.input, slide = {axis, taps[index], 1}) ||
             SlidesWith(form.input, slide = {axis, taps[index], 2});
    });
    if (position == free.end()) return std::nullopt;
    free.erase(position);
  }
  return form;
}

}  // namespace tunesmith
