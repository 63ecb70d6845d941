#include "compiler/forms/coded_product.h"

#include <algorithm>

#include "compiler/expr/size.h"
#include "compiler/forms/constants.h"

namespace tunesmith {
namespace {

// Whether `load` goes through the depth evenly, in row-major order.
bool WalksInOrder(const Expr& load, const Axes& depth) {
  std::optional<int64_t> stride = FixedStrideOf(load.arg(0), depth.back().variable);
  for (size_t axis = depth.size(); stride && axis-- > 0;) {
    if (FixedStrideOf(load.arg(0), depth[axis].variable) != stride) return false;
    *stride *= *AsInteger(depth[axis].extent);
  }
  return stride.has_value();
}

// The same load, with `along` for the whole depth.
Expr Along(const Expr& load, const Axes& depth, const Expr& along) {
  Exprs point(depth.size(), 0);
  point.back() = along;
  return Substitute(load, Bind(VariablesOf(depth), point));
}

bool IsPlainLoad(const Expr& e) { return e.op() == Op::kLoad && !IsGuarded(e); }

}  // namespace

// The term is left * ((code - zero) * scale), and the depth is blocks, words, parts and bytes.
std::optional<CodedProduct> MatchCodedProduct(const Workload& workload) {
  Stage stage = workload.stages[0];
  if (workload.stages.size() != 1 || !RoundsSums(stage) || stage.reduced.size() != 4 ||
      stage.term.op() != Op::kMul || stage.term.arg(1).op() != Op::kMul ||
      stage.term.arg(1).arg(0).op() != Op::kSub || !AsDims(ExtentsOf(stage.reduced)) ||
      !IsInteger(stage.reduced[3].extent, kWordBytes) ||
      PointsIn(stage.spatial + stage.reduced) == 0)
    return std::nullopt;
  const Axes depth = std::exchange(stage.reduced, {});
  Nest nest = CanonicalNest(workload, stage);
  const Expr& left = nest.term.arg(0);
  const Expr& weight = nest.term.arg(1);
  const bool is_scaled = left.op() == Op::kMul;
  const Expr a = Unwidened(is_scaled ? left.arg(0) : left);
  const Exprs codes = FindAll(weight.arg(0).arg(0), Op::kLoad);
  const Expr scale = Unwidened(weight.arg(1));
  const Expr zero = Unwidened(weight.arg(0).arg(1));
  if (nest.spatial.empty() || codes.size() != 1 || !IsPlainLoad(a) || !WalksInOrder(a, depth) ||
      (is_scaled && FixedStrideOf(a.arg(0), depth[3].variable) != 1))
    return std::nullopt;

  const Axis column = nest.spatial.back();
  const Axes rows(nest.spatial.begin(), nest.spatial.end() - 1);
  const auto is_weights = [&](const Expr& e) {
    return IsPlainLoad(e) && PacksAtCompileTime(workload, SourceOf(e)) && !DependsOnAny(e, rows);
  };
  if (DependsOn(left, column.variable) || !is_weights(codes[0]) || !is_weights(scale) ||
      !(zero.op() == Op::kConstant || is_weights(zero)))
    return std::nullopt;

  const Axes in_bytes = {depth[0], depth[1], depth[3]};
  const Axis byte{Variable("byte"), Product(ExtentsOf(in_bytes))};
  const Axis k{Variable("k"), Product(ExtentsOf(depth))};
  CodedProduct form{.block = depth[0],
                    .block_size = *AsInteger(k.extent / depth[0].extent),
                    .bits = static_cast<int>(8 / *AsInteger(depth[2].extent)),
                    .bytes = {Along(codes[0], in_bytes, byte.variable), {}, {byte}, column},
                    .scales = {scale, {}, {depth[0]}, column},
                    .zeros = {zero, {}, {depth[0]}, column},
                    .row_scale = is_scaled ? left.arg(1) : Expr()};
  nest.reduced = {k};
  form.product = {.workload = workload,
                  .nest = nest,
                  .a = Along(a, depth, k.variable),
                  .b = Along(codes[0], in_bytes, 0),
                  .rows = rows,
                  .column = column};
  return form;
}

}  // namespace tunesmith
