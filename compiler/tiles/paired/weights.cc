#include "compiler/tiles/paired/weights.h"

#include <cmath>

namespace tunesmith {
namespace {

constexpr DType kFloat = DType::kF32;

}  // namespace

PairedWeights::PairedWeights(ProgramBuilder& program, const PairedLayer& layer,
                             const Panels& panels, int lanes, bool streams)
    : layer_(layer),
      packed_{.dtype = kFloat,
              .lanes = lanes,
              .width = panels.width,
              .depth = layer.depth,
              .streams = streams} {
  const int64_t columns = panels.count() * panels.width;
  surplus_ = panels.count() * packed_.PanelSize();
  unscale_ = surplus_ + columns;
  spread_ = unscale_ + columns;
  signs_ = spread_ + columns;
  const auto fill = [&](LoopBuilder& loops, int source, int packed) {
    loops.Parallel(columns / lanes,
                   [&](const Expr& vector) { PackColumns(loops, source, packed, vector); });
    loops.For("column", 1, columns, [&](const Expr& column) {
      loops.Store(packed, spread_,
                  Max(Load(packed, kFloat, spread_), Load(packed, kFloat, column + spread_)));
    });
    loops.For("pair", layer.depth / 4, [&](const Expr& pair) {
      loops.Store(packed, pair + signs_, SignsAt(Cast(DType::kI32, pair)));
    });
  };
  packed_.buffer = program.Pack(SourceOf(layer.scaled.b), signs_ + layer.depth / 4, fill);
}

void PairedWeights::PackColumns(LoopBuilder& loops, int source, int packed,
                                const Expr& vector) const {
  const Contraction& form = layer_.scaled;
  const Axes& depth = form.nest.reduced;
  const int lanes = packed_.lanes;
  const Piece columns{vector * lanes, lanes};
  const int64_t vectors = packed_.width / lanes;
  const auto place = [&](const Expr& step) {
    return Ramp(packed_.Locate(vector / vectors, step, vector % vectors), 1, lanes);
  };
  const auto zeros = [&](DType dtype) {
    return loops.Assignable("total", Constant({dtype, lanes}, 0));
  };

  const Expr squares = zeros(DType::kF64);
  const Expr guard =
      layer_.columns % packed_.width == 0 ? Expr() : Less(form.column.variable, layer_.columns);
  loops.For("step", layer_.depth, [&](const Expr& step) {
    const Expr weights =
        loops.Let("weights", Vectorize(Load(source, kFloat, form.b.arg(0), guard, 0),
                                       form.column.variable, columns, PointAt(depth, step)));
    loops.Store(packed, place(step), weights);
    loops.Assign(squares, squares + Square(Cast(DType::kF64, weights)));
  });

  const Expr is_zero = loops.Let("is_zero", Equal(squares, 0));
  const Balance balance(loops.Let("squares", Cast(kFloat, squares)), is_zero);
  const Expr scale = loops.Let("scale", balance.scale);
  const Expr surplus = zeros(DType::kF64);
  const Expr spread = zeros(DType::kF64);
  loops.For("pair", layer_.depth / 4, [&](const Expr& pair) {
    Exprs weights;
    for (int quarter = 0; quarter < 4; ++quarter) {
      const Expr factor = quarter == 0 ? scale * SignsAt(Cast(DType::kI32, pair)) : scale;
      weights.push_back(
          loops.Let("weights", Load(packed, kFloat, place(pair * 4 + quarter)) * factor));
      loops.Store(packed, place(pair * 4 + quarter), weights.back());
    }
    const Expr term = Cast(DType::kF64, weights[0]) * Cast(DType::kF64, weights[1]);
    loops.Assign(surplus, surplus + term);
    loops.Assign(spread, spread + Square(term));
  });

  const auto store = [&](int64_t start, const Expr& values) {
    loops.Store(packed, Ramp(columns.start + start, 1, lanes), values);
  };
  store(surplus_, Select(Or(is_zero, balance.in_range), Cast(kFloat, surplus), std::nan("")));
  store(unscale_, balance.unscale);
  store(spread_, Select(balance.in_range, Cast(kFloat, Sqrt(spread)), 0));
}

}  // namespace tunesmith
