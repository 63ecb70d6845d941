#include "compiler/tiles/gpu/threads.h"

#include <algorithm>
#include <cmath>

#include "compiler/expr/size.h"
#include "compiler/tiles/blocking.h"
#include "compiler/tiles/vector_nest.h"

namespace tunesmith {

// The emitter takes vectors apart, and then nothing is left of the choices.
Expr VectorOf(const Exprs& scalars) {
  const Expr lane = Ramp(0, 1, static_cast<int>(scalars.size()));
  Expr vector = scalars[0];
  for (size_t index = 1; index < scalars.size(); ++index)
    vector = Select(Equal(lane, index), scalars[index], vector);
  return vector;
}

Expr IsInside(const Expr& position, const Expr& count, int64_t step) {
  return IsInteger(count % step, 0) ? Bool(true) : Less(position, count);
}

Walk::Walk(const Axes& axes, int64_t lanes)
    : axes_(axes.empty() ? Axes{{Variable("only"), 1}} : axes),
      extents_(ExtentsOf(axes_)),
      lanes_(lanes) {
  while (!IsInteger(extents_.back() % lanes_, 0)) lanes_ /= 2;
  extents_.back() = extents_.back() / lanes_;
}

Walk::Place Walk::At(LoopBuilder& loops, const Expr& position) const {
  Exprs indices = Unravel(position, extents_);
  indices.back() = indices.back() * lanes_;
  for (Expr& index : indices) index = loops.Let("at", index);
  return {Bind(VariablesOf(axes_), indices),
          last().variable,
          {indices.back(), static_cast<int>(lanes_)}};
}

void StoreResults(LoopBuilder& loops, const Nest& nest, const Walk::Place& place, Bindings others,
                  const Expr& total) {
  StoreResults(loops, nest, place.axis, place.piece, std::move(others) + place.point, total);
}

// By shuffles within a warp, then through shared memory between warps.
Expr Team::Reduce(LoopBuilder& loops, Reducer reducer, Expr value) const {
  if (size == 1) return value;
  const int64_t span = spacing * size;
  value = loops.Let("own", value);
  for (int64_t mask = spacing; mask < std::min(span, kWarpSize); mask *= 2)
    value = loops.Let("joint", Combine(reducer, value, loops.Exchange(value, mask)));
  if (span <= kWarpSize) return value;

  const int shared = loops.Shared(value.dtype(), block_size * value.lanes());
  const auto slot = [&](const Expr& of) { return Ramp(of, block_size, value.lanes()); };
  loops.Store(shared, slot(thread), value);
  loops.Barrier();
  const int64_t step = std::max(spacing, kWarpSize);
  const Expr first = thread / span * span + thread % step;
  Expr total = Load(shared, value.dtype(), slot(first));
  for (int64_t offset = step; offset < span; offset += step)
    total = Combine(reducer, total, Load(shared, value.dtype(), slot(first + offset)));
  return loops.Let("joint", total);
}

double Team::ReduceCycles(int64_t size, int64_t spacing) {
  constexpr double kShuffleCycles = 25;
  constexpr double kBarrierCycles = 100;
  if (size == 1) return 0;
  return kShuffleCycles * std::log2(size) + (size * spacing > kWarpSize ? kBarrierCycles : 0);
}

void ForEveryNth(LoopBuilder& loops, const Expr& first, int64_t stride, const Expr& count,
                 int64_t unroll, const LoopBuilder::IndexedBody& body) {
  const Expr rounds = count / stride;
  loops.UnrolledFor("round", rounds, unroll,
                    [&](const Expr& round) { body(round * stride + first); });
  if (IsInteger(count % stride, 0)) return;
  const Expr last = rounds * stride + first;
  loops.If(Less(last, count), [&] { body(last); });
}

RunningTotal::RunningTotal(LoopBuilder& loops, Reducer reducer, Type type, const Expr& terms)
    : loops_(loops), reducer_(reducer), dtype_(type.dtype) {
  if (reducer == Reducer::kSum && dtype_ == DType::kF32 && RangeOf(terms).max > kLongGpuSum)
    type.dtype = DType::kF64;
  total_ = loops.Assignable("total", Identity(reducer, type));
}

void RunningTotal::Add(const Expr& term) const {
  loops_.Assign(total_, Combine(reducer_, total_, Cast(total_.dtype(), term)));
}

Expr RunningTotal::TotalOfLanes() const {
  Expr total = Lanes(total_, 0, 1);
  for (int lane = 1; lane < total_.lanes(); ++lane)
    total = Combine(reducer_, total, Lanes(total_, lane, 1));
  return Cast(dtype_, total);
}

Expr PackDensely(ProgramBuilder& program, const Axes& axes, const Expr& load) {
  constexpr int64_t kTasks = 64;
  const Exprs extents = ExtentsOf(axes);
  const Expr index = Ravel(VariablesOf(axes), extents);
  const int64_t elements = AsInteger(Product(extents)).value();
  const auto fill = [&](LoopBuilder& loops, int source, int packed) {
    Exprs args = load.args();
    args.resize(3);
    const Expr value = Load(source, load.dtype(), args[0], args[1], args[2]);
    loops.ParallelFor("element", elements, kTasks, [&](const Expr& element) {
      loops.Store(packed, element, Substitute(value, PointAt(axes, element)));
    });
  };
  return Load(program.Pack(SourceOf(load), elements, fill), load.dtype(), index);
}

Expr FilledUnless(const Expr& condition, const Expr& load) {
  if (!IsGuarded(load)) return Load(SourceOf(load), load.dtype(), load.arg(0), condition, 0);
  return WithArgs(load, {load.arg(0), And(load.arg(1), condition), load.arg(2)});
}

}  // namespace tunesmith
