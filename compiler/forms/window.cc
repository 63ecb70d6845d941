#include "compiler/forms/window.h"

#include <algorithm>

#include "compiler/expr/size.h"

namespace tunesmith {
namespace {

// Bounds on the code that is unrolled.
constexpr int64_t kMaxTapsInRow = 31;
constexpr int64_t kMaxBorderPixels = 32;

// Splits the term into one input and, in a sum, weights. Returns the input.
Expr SplitTerm(SlidingWindow& window) {
  const Expr& term = window.nest.term;
  if (window.nest.reducer != Reducer::kSum || term.op() != Op::kMul) return term;
  window.weights = Unwidened(term.arg(1));
  const bool are_weights = window.weights.op() == Op::kLoad && !IsGuarded(window.weights) &&
                           !DependsOnAny(window.weights, window.rows + Axes{window.pixel});
  return are_weights ? term.arg(0) : term;
}

bool SplitGuard(SlidingWindow& window, const Expr& input) {
  window.row_guard = window.pixel_guard = Bool(true);
  if (!IsGuarded(input)) return true;
  if (!Same(input.arg(2), Identity(window.nest.reducer, input.type()))) {
    if (DependsOnAny(input.arg(2), window.nest.spatial + window.nest.reduced)) return false;
    window.fill = Cast(window.nest.term.dtype(), input.arg(2));
  }
  for (const Expr& condition : Conjuncts(input.arg(1))) {
    const bool in_row = DependsOnAny(condition, {window.pixel, window.tap});
    if (DependsOn(condition, window.channel.variable) ||
        (in_row && DependsOnAny(condition, window.rows + window.tap_rows))) {
      return false;
    }
    Expr& guard = in_row ? window.pixel_guard : window.row_guard;
    guard = And(guard, condition);
  }
  return true;
}

bool DependsOnSizes(const Expr& e, const Workload& workload) {
  return std::ranges::any_of(workload.sizes, [&](const Expr& size) { return DependsOn(e, size); });
}

bool FindInterior(SlidingWindow& window) {
  const int64_t pixels = *AsInteger(window.pixel.extent);
  const auto is_interior = [&](int64_t pixel) {
    return std::ranges::all_of(Exprs{0, window.tap.extent - 1}, [&](const Expr& tap) {
      return IsInteger(Substitute(window.pixel_guard,
                                  {{window.pixel.variable, pixel}, {window.tap.variable, tap}}),
                       1);
    });
  };
  Interval& interior = window.interior = {0, pixels - 1};
  const auto border = [&] { return pixels - (interior.max + 1 - interior.min); };
  while (border() < std::min(pixels, kMaxBorderPixels + 1) && !is_interior(interior.min))
    ++interior.min;
  while (border() < std::min(pixels, kMaxBorderPixels + 1) && !is_interior(interior.max))
    --interior.max;
  return border() <= kMaxBorderPixels;
}

}  // namespace

std::optional<SlidingWindow> MatchWindow(const Workload& workload) {
  if (workload.stages.size() != 1) return std::nullopt;
  const Nest nest = Flatten(workload, workload.stages[0]);
  if (nest.spatial.size() < 2 || nest.reduced.empty() || PointsIn(nest.reduced) == 0)
    return std::nullopt;
  SlidingWindow window{.nest = nest,
                       .rows = {nest.spatial.begin(), nest.spatial.end() - 2},
                       .pixel = nest.spatial.rbegin()[1],
                       .channel = nest.spatial.back(),
                       .tap_rows = {nest.reduced.begin(), nest.reduced.end() - 1},
                       .tap = nest.reduced.back()};
  const bool is_open = IsOpenEnded(window.pixel.extent);
  if (!AsDims(ExtentsOf(nest.reduced + Axes{window.channel})) ||
      !(is_open || AsInteger(window.pixel.extent)))
    return std::nullopt;
  const Expr input = Unwidened(SplitTerm(window));
  if (input.op() != Op::kLoad || FixedStrideOf(input.arg(0), window.channel.variable) != 1 ||
      AsInteger(window.tap.extent) > kMaxTapsInRow || PointsIn(nest.reduced) > 4096 ||
      !SplitGuard(window, input) ||
      (!is_open && (DependsOnSizes(window.pixel_guard, workload) || !FindInterior(window)))) {
    return std::nullopt;
  }
  const std::optional<int64_t> pixel_stride = FixedStrideOf(input.arg(0), window.pixel.variable);
  const std::optional<int64_t> tap_stride = FixedStrideOf(input.arg(0), window.tap.variable);
  if (!pixel_stride || !tap_stride) return std::nullopt;
  window.pixel_stride = *pixel_stride;
  window.tap_stride = *tap_stride;
  window.term = Cast(nest.term.dtype(), Load(SourceOf(input), input.dtype(), input.arg(0)));
  return window;
}

}  // namespace tunesmith
