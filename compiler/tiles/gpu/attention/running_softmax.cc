#include "compiler/tiles/gpu/attention/running_softmax.h"

#include <cmath>

namespace tunesmith {

RunningSoftmax::RunningSoftmax(LoopBuilder& loops, DType dtype, const std::vector<Piece>& columns)
    : loops_(loops),
      row_{loops.Assignable("most", Constant(Type{dtype}, -HUGE_VAL)),
           loops.Assignable("sum", Constant(Type{dtype}, 0))} {
  for (const Piece& piece : columns)
    row_.totals.push_back(loops.Assignable("total", Constant({dtype, piece.lanes}, 0)));
}

// The maximum may pass over a NaN, which reaches the sum all the same.
Exprs RunningSoftmax::Weigh(const Exprs& logits, const Team& team) {
  Expr most = row_.most;
  for (const Expr& logit : logits) most = Max(most, logit);
  const Expr base = Raise(team.Reduce(loops_, Reducer::kMax, most));
  Exprs weights;
  Expr sum;
  for (const Expr& logit : logits) {
    weights.push_back(loops_.Let("weight", Exp(logit - base)));
    sum = sum.defined() ? sum + weights.back() : weights.back();
  }
  loops_.Assign(row_.sum, Fma(row_.sum, shrink_, sum));
  return weights;
}

// A tile's totals are summed apart, so the rounding error grows with the tiles and not the keys.
void RunningSoftmax::Add(size_t piece, const Expr& total) const {
  loops_.Assign(row_.totals[piece], Fma(row_.totals[piece], shrink_, total));
}

void RunningSoftmax::Merge(const PartialRow& other) {
  const Expr most = loops_.Let("most", other.most);
  const Expr weight = loops_.Let("weight", Exp(most - Raise(Max(row_.most, most))));
  loops_.Assign(row_.sum, Fma(row_.sum, shrink_, other.sum * weight));
  for (size_t piece = 0; piece < other.totals.size(); ++piece)
    Add(piece, other.totals[piece] * weight);
}

// Returns what to subtract from logits. While all are masked, their weights are zeros and not NaN.
Expr RunningSoftmax::Raise(const Expr& most) {
  const Expr raised = loops_.Let("raised", most);
  Expr base = loops_.Let("base", Select(Equal(raised, -HUGE_VAL), 0, raised));
  shrink_ = loops_.Let("shrink", Exp(row_.most - base));
  loops_.Assign(row_.most, raised);
  return base;
}

void PartialRows::Store(LoopBuilder& loops, const Expr& part, const Expr& row,
                        const PartialRow& sums, const std::vector<Piece>& columns,
                        const Expr& with_statistics) const {
  const Expr start = ((first + part) * rows + row) * pitch;
  for (size_t index = 0; index < columns.size(); ++index) {
    const Piece& piece = columns[index];
    loops.Store(buffer, Ramp(start + piece.start, 1, piece.lanes), sums.totals[index]);
  }
  loops.If(with_statistics, [&] {
    loops.Store(buffer, start + width, sums.most);
    loops.Store(buffer, start + width + 1, sums.sum);
  });
}

PartialRow PartialRows::Join(LoopBuilder& loops, const Expr& parts, const Expr& row,
                             const std::vector<Piece>& columns) const {
  constexpr int64_t kUnderWay = 4;
  const auto read = [&](const Expr& part) {
    const Expr start = ((first + part) * rows + row) * pitch;
    const auto load = [&](const Piece& piece) {
      return loops.Let("part", Load(buffer, dtype, Ramp(start + piece.start, 1, piece.lanes)));
    };
    const Expr statistics = load({width, kStatistics});
    PartialRow sums{Lanes(statistics, 0, 1), Lanes(statistics, 1, 1)};
    for (const Piece& piece : columns) sums.totals.push_back(load(piece));
    return sums;
  };
  if (IsInteger(parts, 1)) return read(0);
  RunningSoftmax joint(loops, dtype, columns);
  loops.UnrolledFor("part", parts, kUnderWay, [&](const Expr& part) { joint.Merge(read(part)); });
  return joint.row();
}

}  // namespace tunesmith
