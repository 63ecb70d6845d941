#include "compiler/tiles/vector_nest.h"

#include <algorithm>
#include <cmath>

#include "compiler/tiles/blocking.h"
#include "compiler/tiles/costs.h"
#include "compiler/tiles/long_sum.h"
#include "compiler/tiles/weaving.h"
#include "runtime/kernel.h"
#include "support/arithmetic.h"

namespace tunesmith {
namespace {

using Terms = std::function<Exprs(const Bindings& within)>;

// Adds the terms at every point of `axes` to assignable `totals`.
void Accumulate(LoopBuilder& loops, Reducer reducer, const Axes& axes, const Exprs& totals,
                const Terms& terms) {
  if (axes.empty()) return Accumulate(loops, reducer, {{Variable("only"), 1}}, totals, terms);
  ReduceInBlocks(loops, reducer, {axes}, totals,
                 [&](const Bindings& outer, const Expr& at, int64_t) {
                   const Exprs values = terms(outer + Bindings{{axes.back().variable, at}});
                   for (size_t i = 0; i < totals.size(); ++i)
                     loops.Assign(totals[i], Combine(reducer, totals[i], values[i]));
                 });
}

// Whether a guard depends on `variable`, and holds between any two values at which it holds.
bool HoldsOnAnInterval(const Expr& guard, const Expr& variable) {
  return DependsOn(guard, variable) &&
         std::ranges::all_of(Conjuncts(guard), [&](const Expr& bound) {
           return (bound.op() == Op::kLess || bound.op() == Op::kLessEqual) &&
                  FixedStrideOf(bound.arg(0), variable) && FixedStrideOf(bound.arg(1), variable);
         });
}

// The cycles for each point of `axis`, when it runs in vectors.
double CyclesAlong(const Expr& e, const Axis& axis, int lanes) {
  const double points = std::max(1.0, PointsIn({axis}));
  return (VectorCycles(e, axis, lanes) + 1) * std::ceil(points / lanes) / points;
}

}  // namespace

void ForChunks(LoopBuilder& loops, std::string_view name, int64_t total, int64_t size,
               const std::function<void(const Expr&, int64_t)>& body) {
  loops.For(name, total / size, [&](const Expr& index) { body(index * size, size); });
  if (const int64_t rest = total % size; rest > 0) body(total - rest, rest);
}

void ForVectors(LoopBuilder& loops, int64_t total, int lanes,
                const std::function<void(const Piece&)>& body) {
  ForChunks(loops, "vector", total, lanes,
            [&](const Expr& first, int64_t count) { body({first, static_cast<int>(count)}); });
}

Expr ReduceLanes(Reducer reducer, const Expr& vector) {
  const int half = vector.lanes() / 2;
  if (half == 0) return vector;
  const Expr even =
      ReduceLanes(reducer, Combine(reducer, Lanes(vector, 0, half), Lanes(vector, half, half)));
  return vector.lanes() % 2 == 0 ? even : Combine(reducer, even, Lanes(vector, 2 * half, 1));
}

Expr AnyLane(const Expr& mask) {
  Expr any = Bool(false);
  for (int lane = 0; lane < mask.lanes(); ++lane) any = Or(any, Lanes(mask, lane, 1));
  return any;
}

void StoreResults(LoopBuilder& loops, const Nest& nest, const Expr& axis, const Piece& piece,
                  Bindings point, const Expr& total) {
  if (total.defined()) point.emplace_back(nest.total, total);
  loops.Store(nest.operand, Vectorize(nest.at[0], axis, piece, point),
              Vectorize(nest.value, axis, piece, point));
}

void PrefetchResults(LoopBuilder& loops, const Nest& nest, const Expr& axis, const Expr& start,
                     int64_t count, const Bindings& point) {
  Exprs accesses = FindAll(nest.value, Op::kLoad);
  accesses.push_back(Load(nest.operand, nest.value.dtype(), nest.at[0]));
  for (const Expr& access : accesses) {
    const Expr& index = access.arg(0);
    // A bias is in the cache already.
    const bool streams = std::ranges::any_of(
        point, [&](const auto& bound) { return DependsOn(index, bound.first); });
    if (!streams || FixedStrideOf(index, axis) != 1 || !FindAll(index, Op::kLoad).empty()) continue;
    for (int64_t done = 0; done < count; done += runtime::kAlignment / SizeOf(access.dtype())) {
      loops.Prefetch(SourceOf(access), Substitute(index, point + Bindings{{axis, start + done}}),
                     Prefetch::Into::kSecondCache);
    }
  }
}

VectorNest::VectorNest(Nest nest, const Target& target)
    : nest_(std::move(nest)),
      vector_axis_{Variable("lane"), 1},
      target_(target),
      lanes_(LanesOf(target, nest_)) {
  if (CanWeave(nest_, lanes_)) {
    woven_ = nest_.spatial.back();
    nest_.spatial.pop_back();
    lanes_ /= static_cast<int>(*AsInteger(woven_->extent));
  }
  const Axis spatial = nest_.spatial.empty() ? vector_axis_ : nest_.spatial.back();
  along_reduction_ =
      !nest_.reduced.empty() &&
      CyclesAlong(nest_.term, nest_.reduced.back(), lanes_) + 8 / (PointsIn(nest_.reduced) + 1) <
          CyclesAlong(nest_.term, spatial, lanes_);
  if (Axes& axes = along_reduction_ ? nest_.reduced : nest_.spatial; !axes.empty()) {
    vector_axis_ = axes.back();
    axes.pop_back();
  }
  if (nest_.term.defined()) term_cycles_ = VectorCycles(nest_.term, vector_axis_, lanes_) + 0.5;
  value_cycles_ = VectorCycles(nest_.value, vector_axis_, lanes_) + 1;
}

int64_t VectorNest::Items(int64_t vectors) const {
  const double steps = std::ceil(PointsIn({vector_axis_}) / static_cast<double>(lanes_ * vectors));
  return static_cast<int64_t>(
      std::clamp(PointsIn(nest_.spatial) * (along_reduction_ ? 1 : steps), 1.0, 1e9));
}

double VectorNest::SerialCycles(int64_t vectors) const {
  const double count = std::ceil(PointsIn({vector_axis_}) / lanes_);
  const double together = std::clamp(count, 1.0, static_cast<double>(vectors));
  // Each total waits for its last update, and each step pays for the loop.
  const double term =
      nest_.term.defined() ? std::max(term_cycles_ + 1 / together, kVectorLatency / together) : 0;
  const double reduction = count * PointsIn(nest_.reduced) * term;
  const double values =
      along_reduction_ ? value_cycles_ + 4 * together + 12 : count * (value_cycles_ + 1 / together);
  // Longer steps mean more code, so they have to earn their place.
  return PointsIn(nest_.spatial) * (reduction + values + 8) *
         (1 + 0.02 * static_cast<double>(vectors));
}

double VectorNest::EstimateCycles(const Options& options) const {
  return ParallelCycles(target_, SerialCycles(options.vectors),
                        std::min(options.tasks, Items(options.vectors)));
}

VectorNest::Options VectorNest::BestOptions() const {
  Options best;
  for (const int64_t vectors : {1, 2, 4}) {
    for (const int64_t tasks : {0, 1, 4}) {
      const Options options{vectors, TaskCount(target_, tasks)};
      if (EstimateCycles(options) < EstimateCycles(best)) best = options;
    }
  }
  return best;
}

void VectorNest::Lower(LoopBuilder& loops, const Options& options) const {
  if (!along_reduction_) return LowerAcrossPoints(loops, options);
  const Exprs extents = ExtentsOf(nest_.spatial);
  loops.ParallelFor("point", Product(extents), options.tasks, [&](const Expr& point) {
    LowerAlongReduction(loops, PointAt(nest_.spatial, point), options.vectors);
  });
}

// Rows are cut into segments when there are too few to go round the tasks.
void VectorNest::LowerAcrossPoints(LoopBuilder& loops, const Options& options) const {
  const Exprs extents = ExtentsOf(nest_.spatial);
  const int64_t step = lanes_ * options.vectors;
  const Expr steps = vector_axis_.extent / step;
  const bool few_rows = PointsIn(nest_.spatial) < 2 * static_cast<double>(options.tasks);
  const int64_t segments =
      few_rows ? std::clamp<int64_t>(AsInteger(steps).value_or(INT64_MAX), 1, options.tasks) : 1;

  loops.ParallelFor("row", Product(extents) * segments, options.tasks, [&](const Expr& item) {
    const Expr segment = item % segments;
    Exprs indices = Unravel(item / segments, extents);
    for (Expr& index : indices) index = loops.Let("at", index);
    const Bindings point = Bind(VariablesOf(nest_.spatial), indices);
    loops.For("step", segment * steps / segments, (segment + 1) * steps / segments,
              [&](const Expr& index) {
                LowerStep(loops, point, CutIntoVectors(index * step, step, lanes_));
              });
    loops.If(Equal(segment, segments - 1), [&] {
      if (const std::optional<int64_t> rest = AsInteger(vector_axis_.extent % step)) {
        if (*rest > 0) LowerPieces(loops, point, CutIntoVectors(steps * step, *rest, lanes_));
        return;
      }
      LowerOpenTail(loops, point, step);
    });
  });
}

// A last vector is moved back to end with the axis, if that is long enough.
void VectorNest::LowerOpenTail(LoopBuilder& loops, const Bindings& point, int64_t step) const {
  const Expr& extent = vector_axis_.extent;
  const auto in_narrower_vectors = [&](int64_t wider) {
    for (const int width : TailWidths(wider)) {
      loops.For("rest", extent / wider * (wider / width), extent / width,
                [&](const Expr& index) { LowerPieces(loops, point, {{index * width, width}}); });
      wider = width;
    }
  };
  if (!IsOpenEnded(extent) ||
      std::ranges::count(FindAll(nest_.value, Op::kLoad), nest_.operand, SourceOf) > 0)
    return in_narrower_vectors(step);
  loops.If(
      Less(extent, lanes_), [&] { in_narrower_vectors(lanes_); },
      [&] {
        loops.For("rest", extent / step * (step / lanes_), (extent + (lanes_ - 1)) / lanes_,
                  [&](const Expr& index) {
                    LowerPieces(loops, point, {{Min(index * lanes_, extent - lanes_), lanes_}});
                  });
      });
}

// For what whole steps leave of an extent that only a run can tell. Each divides the one before.
std::vector<int> VectorNest::TailWidths(int64_t step) const {
  constexpr int kNarrowVector = 4;
  std::vector<int> widths;
  if (IsOpenEnded(vector_axis_.extent)) {
    if (step > lanes_ && lanes_ > 1) widths.push_back(lanes_);
    if (lanes_ > kNarrowVector && lanes_ % kNarrowVector == 0) widths.push_back(kNarrowVector);
  }
  widths.push_back(1);
  return widths;
}

// Masks are slow, and a copy with padding needs them only at its borders.
void VectorNest::LowerStep(LoopBuilder& loops, const Bindings& point,
                           const std::vector<Piece>& pieces) const {
  const Expr& axis = vector_axis_.variable;
  const Expr& load = Unwidened(nest_.value);
  if (load.op() != Op::kLoad || !IsGuarded(load) || !HoldsOnAnInterval(load.arg(1), axis))
    return LowerPieces(loops, point, pieces);
  const auto holds_at = [&](const Expr& at) {
    return Substitute(load.arg(1), point + Bindings{{axis, at}});
  };
  Nest interior = nest_;
  interior.value = Cast(nest_.value.dtype(), Load(SourceOf(load), load.dtype(), load.arg(0)));
  loops.If(
      And(holds_at(pieces[0].start), holds_at(pieces.back().start + pieces.back().lanes - 1)),
      [&] {
        for (const Piece& piece : pieces) StoreResults(loops, interior, axis, piece, point, {});
      },
      [&] { LowerPieces(loops, point, pieces); });
}

void VectorNest::LowerPieces(LoopBuilder& loops, const Bindings& point,
                             const std::vector<Piece>& pieces) const {
  Exprs totals(pieces.size());
  if (nest_.reducer != Reducer::kNone) {
    for (size_t i = 0; i < pieces.size(); ++i) {
      totals[i] =
          loops.Assignable("total", Identity(nest_.reducer, {nest_.term.dtype(), pieces[i].lanes}));
    }
    Accumulate(loops, nest_.reducer, nest_.reduced, totals, [&](const Bindings& within) {
      Exprs terms;
      for (const Piece& piece : pieces)
        terms.push_back(Vectorize(nest_.term, vector_axis_.variable, piece, point + within));
      return terms;
    });
  }
  for (size_t i = 0; i < pieces.size(); ++i) {
    if (woven_) {
      StoreWoven(loops, nest_, vector_axis_.variable, pieces[i], *woven_, point);
    } else {
      StoreResults(loops, nest_, vector_axis_.variable, pieces[i], point, totals[i]);
    }
  }
}

void VectorNest::LowerAlongReduction(LoopBuilder& loops, const Bindings& point,
                                     int64_t vectors) const {
  const Reducer reducer = nest_.reducer;
  Expr result = Identity(reducer, nest_.term.type());
  // Adds `repeats` runs of `width` points each, from `first` on, to the result.
  const auto add_runs = [&](const Expr& first, const Expr& repeats, int64_t width) {
    if (width == 0 || IsInteger(repeats, 0)) return;
    const Axis run{Variable("run"), repeats};
    const std::vector<Piece> pieces = CutIntoVectors(first + run.variable * width, width, lanes_);
    Exprs totals;
    for (const Piece& piece : pieces) {
      totals.push_back(
          loops.Assignable("total", Identity(reducer, {nest_.term.dtype(), piece.lanes})));
    }
    Accumulate(loops, reducer, nest_.reduced + Axes{run}, totals, [&](const Bindings& within) {
      Exprs terms;
      for (const Piece& piece : pieces) {
        terms.push_back(Vectorize(nest_.term, vector_axis_.variable,
                                  {Substitute(piece.start, within), piece.lanes}, point + within));
      }
      return terms;
    });
    while (totals.size() > 1 && totals[1].lanes() == totals[0].lanes()) {
      totals[1] = Combine(reducer, totals[0], totals[1]);
      totals.erase(totals.begin());
    }
    for (const Expr& total : totals) result = Combine(reducer, result, ReduceLanes(reducer, total));
  };

  const int64_t step = lanes_ * vectors;
  const Expr& extent = vector_axis_.extent;
  add_runs(0, extent / step, step);
  if (const std::optional<int64_t> rest = AsInteger(extent % step)) {
    add_runs(extent - *rest, 1, *rest);
  } else {
    int64_t wider = step;
    for (const int width : TailWidths(step)) {
      add_runs(extent - extent % wider, extent % wider / width, width);
      wider = width;
    }
  }
  StoreResults(loops, nest_, vector_axis_.variable, {0}, point, result);
}

}  // namespace tunesmith
