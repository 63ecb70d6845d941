#include "compiler/tiles/gpu/attention/tiling.h"

#include <algorithm>
#include <bit>

#include "compiler/tiles/gpu/attention/running_softmax.h"
#include "compiler/tiles/gpu/threads.h"
#include "support/arithmetic.h"

namespace tunesmith {

int64_t SharedShape::pitch() const {
  const int64_t unit = kWidestAccess / SizeOf(dtype);
  return (CeilDiv(width, unit) | 1) * unit;
}

// A weight that is not a share might not fit 16 bits.
std::optional<AttentionCores> TensorCoresFor(const Attention& form, const GpuModel& gpu) {
  const Numerics& numerics = form.workload.numerics;
  const DType sums = form.score.dtype();
  const DType values = form.values.dtype();
  const DType weights = IsHalf(values) && !IsInteger(form.reweighs, 1) ? values : sums;
  const auto scoring = TensorCoreFor(sums, form.queries.dtype(), form.keys.dtype(), numerics, gpu);
  const auto weighing = TensorCoreFor(sums, weights, values, numerics, gpu);
  if (!scoring || !weighing) return std::nullopt;
  const bool may_round =
      form.result.value.dtype() == weights || (weights == DType::kF16 && numerics.may_use_tf32);
  return AttentionCores{*scoring, *weighing, IsHalf(weights) && !may_round};
}

AttentionLayout::AttentionLayout(const Attention& form, const GpuModel& gpu,
                                 const AttentionTiling& tiling)
    : cores(tiling.tensor_cores != 0 ? TensorCoresFor(form, gpu) : std::nullopt) {
  const DType sums = form.score.dtype();
  const int64_t columns = *AsInteger(form.column.extent);
  const auto own_columns = static_cast<uint64_t>(CeilDiv(columns, tiling.lanes));
  vector = cores ? 2 : static_cast<int>(std::min<uint64_t>(4, std::bit_ceil(own_columns)));
  const int64_t depth = RoundUp(*AsInteger(form.depth.extent), cores ? cores->scoring.depth() : 4);
  const int64_t width = RoundUp(columns, cores ? 2 * TensorCore::kColumns : tiling.lanes * vector);
  constexpr int64_t kTotalsAtOnce = 64;
  pieces_at_once = std::min(width / (tiling.lanes * vector),
                            cores ? 4 : kTotalsAtOnce / (tiling.thread_rows * vector));
  queries = {cores ? cores->scoring.a.dtype : sums, tiling.rows(), depth};
  keys = {queries.dtype, tiling.keys(), depth};
  values = {cores ? cores->weighing.b.dtype : sums, tiling.keys(), width};
  weights = {sums, cores ? 0 : tiling.rows(), tiling.keys()};
  partials = {sums, tiling.key_warps * tiling.rows(), width + PartialRows::kStatistics};
}

int64_t AttentionLayout::shared_bytes() const {
  constexpr int64_t kForAgreeing = kMaxBlockSize * sizeof(int32_t) + kWidestAccess;
  return queries.bytes() + kForAgreeing +
         std::max(keys.bytes() + values.bytes() + weights.bytes(), partials.bytes());
}

AttentionGrid::AttentionGrid(const Attention& form, const GpuModel& gpu,
                             const AttentionTiling& tiling)
    : row_tiles(CeilDiv(form.row.extent, tiling.rows())),
      key_tiles(CeilDiv(form.key.extent, tiling.keys())),
      tiles(Product(ExtentsOf(form.items)) * row_tiles) {
  const Expr are_few = LessEqual(tiles, 2 * gpu.multiprocessors);
  // Meeting again takes about as long as a tile.
  const Expr pays = AsInteger(key_tiles) ? Bool(true) : Less(2, key_tiles);
  splits = And(Bool(tiling.parts > 1), And(pays, are_few));
  parts = Select(splits, tiling.parts, 1);
}

}  // namespace tunesmith
