#include "compiler/tiles/paired/inputs.h"

#include "compiler/tiles/vector_nest.h"

namespace tunesmith {
namespace {

constexpr DType kFloat = DType::kF32;
constexpr int kQuarter = PairedLayer::kQuarter;

}  // namespace

PairedInputs::PairedInputs(LoopBuilder& loops, const PairedLayer& layer,
                           const ProductChoices& choices)
    : loops_(loops),
      layer_(layer),
      height_(choices.rows),
      slice_(choices.slice),
      facts_(loops.Scratch(kFloat, layer.rows * 2)) {}

PairedInputs::Scaled PairedInputs::ScaleRow(const Expr& row, const PairedWeights& weights) const {
  const Contraction& form = layer_.original;
  const Expr start = loops_.Let(
      "start", Substitute(form.a.arg(0),
                          PointAt(form.rows, row) + Bindings{{form.nest.reduced[0].variable, 0}}));
  const auto read = [&](const Expr& block, int quarter) {
    return loops_.Let("x",
                      Load(SourceOf(form.a), kFloat,
                           Ramp(start + block * kDenseBlock + quarter * kQuarter, 1, kQuarter)));
  };
  const auto zeros = [&](DType dtype) {
    return loops_.Assignable("total", Constant({dtype, kQuarter}, 0));
  };
  const int64_t blocks = layer_.depth / kDenseBlock;

  const Exprs squares = {zeros(kFloat), zeros(kFloat), zeros(kFloat), zeros(kFloat)};
  const Expr bits = zeros(DType::kI32);
  loops_.For("block", blocks, [&](const Expr& block) {
    for (int quarter = 0; quarter < 4; ++quarter) {
      const Expr x = read(block, quarter);
      loops_.Assign(squares[quarter], Fma(x, x, squares[quarter]));
      loops_.Assign(bits, Or(bits, Bitcast(DType::kI32, x)));
    }
  });
  const Expr is_zero = loops_.Let("is_zero", Not(AnyLane(Not(Equal(ShiftLeft(bits, 1), 0)))));
  const Balance balance(
      loops_.Let("squares",
                 ReduceLanes(Reducer::kSum, (squares[0] + squares[1]) + (squares[2] + squares[3]))),
      is_zero);

  const Expr scale = loops_.Let("scale", balance.scale);
  const Expr copy = loops_.Let("copy", StartOf(row));
  const Expr surplus = zeros(kFloat);
  const Expr spread = zeros(kFloat);
  loops_.For("block", blocks, [&](const Expr& block) {
    Exprs scaled;
    for (int quarter = 0; quarter < 4; ++quarter) {
      const Expr factor = quarter == 0 ? weights.Signs(block) * scale : scale;
      scaled.push_back(loops_.Let("scaled", read(block, quarter) * factor));
      loops_.Store(SourceOf(layer_.scaled.a),
                   Ramp(copy + PlaceOf(block) + quarter * kQuarter, 1, kQuarter), scaled.back());
    }
    const Expr term = loops_.Let("term", scaled[0] * scaled[1]);
    loops_.Assign(surplus, surplus + term);
    loops_.Assign(spread, Fma(term, term, spread));
  });

  loops_.Store(facts_, row * 2, ReduceLanes(Reducer::kSum, surplus));
  loops_.Store(facts_, row * 2 + 1, balance.unscale);
  return {is_zero, balance, Sqrt(ReduceLanes(Reducer::kSum, spread))};
}

LeftOperand PairedInputs::AsOperand(const Slices& slices) const {
  const bool by_slice = slices.length == slice_;
  return {[this](LoopBuilder& loops, const Expr& row, const Expr& first_step) {
            return loops.Let("row_start", StartOf(row) + PlaceOf(first_step / kDenseBlock));
          },
          [this, by_slice](const Expr& start, const Exprs& at) {
            const Expr block = by_slice ? at[0] * height_ * kDenseBlock : PlaceOf(at[0]);
            return Load(SourceOf(layer_.scaled.a), kFloat,
                        start + block + at[1] + at[2] * kQuarter);
          }};
}

// The order is: slice, tile, block of the slice, row of the tile.
Expr PairedInputs::StartOf(const Expr& row) const {
  return row / height_ * height_ * slice_ + row % height_ * kDenseBlock;
}

Expr PairedInputs::PlaceOf(const Expr& block) const {
  const int64_t blocks = slice_ / kDenseBlock;
  return block / blocks * ((layer_.rows + (height_ - 1)) / height_ * height_ * slice_) +
         block % blocks * height_ * kDenseBlock;
}

}  // namespace tunesmith
