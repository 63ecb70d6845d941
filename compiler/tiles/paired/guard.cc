#include "compiler/tiles/paired/guard.h"

#include <cfloat>
#include <cmath>

#include "compiler/tiles/costs.h"
#include "compiler/tiles/vector_nest.h"
#include "runtime/kernel.h"
#include "support/arithmetic.h"

namespace tunesmith {
namespace {

constexpr DType kFloat = DType::kF32;
// The largest errors come to about this, times the size of the partial sums and the root of the
// number of terms in a sequence.
constexpr double kRounding = 7e-8;
// That may be this share of the largest result of a row or a column: half of what a whole model is
// allowed.
constexpr double kTolerance = 1e-4;

Expr Number(double value) { return Constant({kFloat}, value); }

}  // namespace

PairedGuard::PairedGuard(LoopBuilder& loops, const BlockedProduct& product,
                         const ProductChoices& choices, const PairedInputs& inputs,
                         const PairedWeights& weights)
    : loops_(loops),
      product_(product),
      inputs_(inputs),
      weights_(weights),
      panels_(product.PanelsFor(choices)),
      rows_(Product(ExtentsOf(product.form.rows))),
      sequence_(std::min(choices.slice, kLongSum)),
      columns_(RoundUp(panels_.count() * panels_.width, runtime::kAlignment)),
      limits_(loops.Scratch(kFloat, rows_)),
      bars_(loops.Scratch(kFloat, rows_)),
      largest_(loops.Scratch(kFloat, product.target.threads * columns_)),
      loudest_(loops.Scratch(DType::kI64, 1)),
      noise_(loops.Scratch(kFloat, 1)) {
  ForVectors(loops, product.target.threads * columns_, product.lanes, [&](const Piece& piece) {
    loops.Store(largest_, Ramp(piece.start, 1, piece.lanes), Number(0));
  });
}

void PairedGuard::SetLimit(const Expr& row, const PairedInputs::Scaled& scaled) const {
  const Expr partial_sums =
      scaled.spread + weights_.Spread() + 1.5 / std::sqrt(Real(product_.depth));
  const Expr limit = loops_.Let(
      "limit", Select(scaled.is_zero, 0,
                      partial_sums * (kRounding / kTolerance * std::sqrt(Real(sequence_)))));
  loops_.Store(limits_, row, limit);
  loops_.Store(bars_, row,
               Select(Or(scaled.is_zero, scaled.balance.in_range), limit * scaled.balance.unscale,
                      HUGE_VAL));
}

void PairedGuard::WatchRow(const Expr& row, const Exprs& sums) const {
  const Expr limit = loops_.Let("limit", Load(limits_, kFloat, row));
  loops_.If(Less(0, limit), [&] {
    Expr passed = Bool(false);
    for (const Expr& some : sums) passed = Or(passed, AnyLane(Less(limit, Abs(some))));
    loops_.If(passed, [&] { loops_.Store(limits_, row, Number(0)); });
  });
}

void PairedGuard::WatchColumns(const Expr& worker, const Piece& columns, const Exprs& sums) const {
  const Expr at = Ramp(worker * columns_ + columns.start, 1, columns.lanes);
  Expr largest = Load(largest_, kFloat, at);
  for (const Expr& of_row : sums) largest = Max(largest, Abs(of_row));
  loops_.Store(largest_, at, largest);
}

Expr PairedGuard::Conclude() const {
  const Expr highest = loops_.Assignable("highest", Number(0));
  const Expr loudest = loops_.Assignable("loudest", Cast(DType::kI64, 0));
  const Expr doubts = loops_.Assignable("doubts", Bool(false));
  loops_.For("row", rows_, [&](const Expr& row) {
    const Expr bar = loops_.Let("bar", Load(bars_, kFloat, row));
    loops_.Assign(loudest, Select(Less(highest, bar), row, loudest));
    loops_.Assign(highest, Max(highest, bar));
    loops_.If(Less(0, Load(limits_, kFloat, row)), [&] {
      loops_.Store(bars_, row, Number(HUGE_VAL));
      loops_.Assign(doubts, Bool(true));
    });
  });
  loops_.Store(loudest_, 0, loudest);
  loops_.Store(noise_, 0, highest * (2 * kTolerance));
  loops_.For("panel", panels_.count(), [&](const Expr& panel) {
    loops_.Assign(doubts, Or(doubts, Less(LeastColumn(panel, false), highest)));
  });
  return doubts;
}

Expr PairedGuard::RoomIn(const Expr& panel) const { return LeastColumn(panel, true); }

Expr PairedGuard::HighestBar(const Expr& begin, const Expr& end) const {
  const Expr highest = loops_.Assignable("highest", Number(0));
  loops_.For("row", begin, end, [&](const Expr& row) {
    loops_.Assign(highest, Max(highest, Load(bars_, kFloat, row)));
  });
  return highest;
}

// The least size of a panel's columns. Their results may be mere rounding errors.
Expr PairedGuard::LeastColumn(const Expr& panel, bool by_terms) const {
  const int lanes = product_.lanes;
  const Expr least = loops_.Assignable("least", Constant({kFloat, lanes}, FLT_MAX));
  loops_.For("vector", panels_.width / lanes, [&](const Expr& vector) {
    const Piece columns{panel * panels_.width + vector * lanes, lanes};
    const Expr size = loops_.Assignable(
        "size", by_terms ? TermsOfLoudestRow(panel, vector) : Constant({kFloat, lanes}, 0));
    loops_.For("worker", product_.target.threads, [&](const Expr& worker) {
      loops_.Assign(size, Max(size, Load(largest_, kFloat,
                                         Ramp(worker * columns_ + columns.start, 1, lanes))));
    });
    const Expr own = Select(IsNan(weights_.Surplus(columns)), -1, size);
    loops_.Assign(least, Select(Equal(weights_.Unscale(columns), 0), least, Min(least, own)));
  });
  return loops_.Let("least", ReduceLanes(Reducer::kMin, least) - Load(noise_, kFloat, 0));
}

// Where the rows are alike, some columns cancel in all of them by chance. A plain product would be
// little better there. Returns a share of the size that such terms usually add up to.
Expr PairedGuard::TermsOfLoudestRow(const Expr& panel, const Expr& vector) const {
  constexpr double kShare = 0.25;
  const Axes& depth = product_.form.nest.reduced;
  const LeftOperand left = inputs_.AsOperand(Slices(depth));
  const Expr row = loops_.Let("row", Load(loudest_, DType::kI64, 0));
  const Expr start = left.locate(loops_, row, 0);
  const Expr squares = loops_.Assignable("squares", Constant({kFloat, product_.lanes}, 0));
  loops_.For(depth, [&](const Bindings& point) {
    const Exprs at = Substitute(VariablesOf(depth), point);
    const Expr term =
        left.read(start, at) * weights_.Scaled(panel, Ravel(at, ExtentsOf(depth)), vector);
    loops_.Assign(squares, Fma(term, term, squares));
  });
  return Select(Less(squares, HUGE_VAL), Sqrt(squares) * inputs_.Unscale(row) * kShare, 0);
}

}  // namespace tunesmith
