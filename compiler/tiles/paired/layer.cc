#include "compiler/tiles/paired/layer.h"

#include "compiler/expr/size.h"
#include "compiler/tiles/register_tile.h"

namespace tunesmith {

std::optional<PairedLayer> PairedLayer::Of(const Contraction& layer) {
  const int64_t depth = *AsInteger(layer.nest.reduced[0].extent);
  const Expr rows = Product(ExtentsOf(layer.rows));

  Contraction scaled = layer;
  const auto temporary = static_cast<int>(scaled.workload.operands.size());
  scaled.workload.operands.push_back(
      {Operand::Role::kTemporary, DType::kF32, {rows + RegisterTile::kMaxRows, depth}, {depth, 1}});
  const Axes order = {{Variable("block"), depth / kDenseBlock},
                      {Variable("k"), kQuarter},
                      {Variable("quarter"), 4}};
  const Expr k = OffsetOf(VariablesOf(order), {kDenseBlock, 1, kQuarter});
  Nest& nest = scaled.nest;
  nest.spatial = layer.rows;
  nest.reduced = order;
  nest.term = Load(temporary, DType::kF32,
                   Ravel(VariablesOf(layer.rows), ExtentsOf(layer.rows)) * depth + k);
  nest = MergeAxes(nest);
  if (nest.spatial.size() != 1) return std::nullopt;

  scaled.rows = nest.spatial;
  scaled.a = nest.term;
  scaled.b = Substitute(layer.b, {{layer.nest.reduced[0].variable, k}});
  nest.spatial.push_back(layer.column);
  nest.term = scaled.a * scaled.b;
  return PairedLayer{layer, scaled, rows, depth, *AsInteger(layer.column.extent)};
}

Balance::Balance(const Expr& squares, const Expr& is_zero)
    : in_range(And(Less(0x1p-60, squares), Less(squares, 0x1p60))) {
  constexpr int kMantissaBits = 23;
  constexpr int kBias = 127;
  // The other side may have been scaled up, and huge numbers must not overflow for that.
  constexpr int kHeadroom = 20;
  const Expr exponent = ShiftRight(Bitcast(DType::kI32, squares), kMantissaBits) - kBias;
  const Expr of_norm = Select(in_range, ShiftRight(exponent + 1, 1),
                              Select(Less(1, squares), Cast(DType::kI32, kHeadroom), 0));
  const auto power = [](const Expr& n) {
    return Bitcast(DType::kF32, ShiftLeft(n + kBias, kMantissaBits));
  };
  scale = power(-of_norm);
  unscale = Select(is_zero, 0, power(of_norm));
}

Expr SignsAt(const Expr& positions) {
  const Expr mixed = (positions + 1) * 0x2c1b3c6d;
  const Expr bits = Xor(mixed, ShiftRight(mixed, 15)) * 0x297a2d39;
  return Select(Less(bits, 0), Constant({DType::kF32}, -1), 1);
}

}  // namespace tunesmith
