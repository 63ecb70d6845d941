#include "compiler/tiles/product_costs.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "compiler/expr/size.h"
#include "compiler/forms/constants.h"
#include "compiler/tiles/costs.h"

namespace tunesmith {
namespace {

constexpr int64_t kCacheWayBytes = 4096;
constexpr double kCacheWays = 8;
constexpr double kExposed = 0.15;  // The share of the traffic between caches that takes time.
constexpr double kIdleShareOfLastTile = 0.4;

}  // namespace

ProductCosts::ProductCosts(BlockedProduct product)
    : product_(std::move(product)),
      a_bytes_(static_cast<double>(
          Typical(SpanOf(product_.form.workload.operands[SourceOf(product_.form.a)])) *
          SizeOf(product_.form.a.dtype()))),
      epilogue_cycles_(
          VectorCycles(product_.form.nest.value, product_.form.column, product_.lanes) +
          (FixedStrideOf(product_.form.nest.at[0], product_.form.column.variable) == 1
               ? 1
               : product_.lanes)) {
  if (!product_.form.rows.empty()) {
    const int64_t stride =
        FixedStrideOf(product_.form.a.arg(0), product_.form.rows.back().variable).value_or(1) *
        SizeOf(product_.form.a.dtype());
    rows_per_set_ = static_cast<double>(std::gcd(stride, kCacheWayBytes)) / kCacheWayBytes;
    interleaved_ = product_.line > 0 && !product_.form.batch.empty() &&
                   FixedStrideOf(product_.form.nest.at[0], product_.form.batch.back().variable) <
                       FixedStrideOf(product_.form.nest.at[0], product_.form.rows.front().variable);
  }
}

double ProductCosts::Cycles(const ProductChoices& choices) const {
  const ProductTiling tiling = product_.TilingFor(choices);
  const double traffic = tiling.by_line ? LineTrafficCycles(tiling) : TrafficCycles(tiling);
  const int64_t items = tiling.by_line ? 1 : product_.batch;
  return ParallelCycles(product_.target,
                        Real(product_.batch) * (ArithmeticCycles(tiling) + traffic),
                        items * tiling.row_blocks * tiling.column_blocks);
}

// Of one register tile over the whole depth, with its operands in the nearest cache.
double ProductCosts::TileCycles(const ProductTiling& tiling, double rows, double vectors) const {
  const auto unroll = static_cast<double>(tiling.unroll);
  const double sums = rows * vectors;

  // Rows that are not evenly spaced each need a register for their address.
  const bool scattered = product_.form.rows.size() > 1 && !tiling.by_line;
  const double overhead =
      (tiling.prefetch ? 4 : 3) / unroll + (scattered ? std::max(0.0, rows - 9) : 0);
  const double step = RegisterTile::StepCycles(product_.kernel, rows, vectors) + 0.1 * overhead +
                      PanelCycles(tiling, rows, vectors) + 0.004 * unroll +
                      0.3 * std::max(0.0, rows * rows_per_set_ - kCacheWays);
  const auto depth = static_cast<double>(product_.depth);
  const double runs = depth / static_cast<double>(std::min(product_.run, tiling.slice));
  const double slices = depth / static_cast<double>(tiling.slice);
  return depth * step + 4 * runs / Real(product_.kernel.depth() * product_.kernel.depth()) +
         slices * (24 + 2 * sums + (scattered ? 4 * rows : 0)) + sums * epilogue_cycles_;
}

// What a step waits for its vectors of the panel, or pays to ask for them early. A core's own
// prefetcher keeps up with vectors that are shorter than a cache line.
double ProductCosts::PanelCycles(const ProductTiling& tiling, double rows, double vectors) const {
  if (tiling.look_ahead) return 0.1 * vectors;
  const double held = Real(tiling.slice) * (Real(tiling.panel_width) * product_.right_bytes +
                                            2 * rows * product_.left_bytes);
  const bool stays =
      (tiling.tiles_inner || tiling.panels == 1) && CyclesPerByte(product_.target, held) == 0;
  return stays || product_.target.isa != Isa::kAvx512 ? 0 : 0.35 * vectors;
}

double ProductCosts::ArithmeticCycles(const ProductTiling& tiling) const {
  const int64_t line = product_.rows / tiling.lines;
  const bool balanced = tiling.by_line || product_.fixed_rows;
  const int64_t height = balanced ? line / tiling.tiles : tiling.rows;
  const int64_t taller = balanced ? line % tiling.tiles : 0;
  const auto panel = [&](int64_t vectors) {
    const auto tile = [&](int64_t rows) {
      return TileCycles(tiling, static_cast<double>(rows), static_cast<double>(vectors));
    };
    // An open count seldom fills its last tile, even if the typical one does.
    if (!balanced && line > 1 && product_.open_rows)
      return (Real(line) / Real(height) + kIdleShareOfLastTile) * tile(height);
    return static_cast<double>(taller) * tile(height + 1) +
           static_cast<double>(tiling.tiles - taller) * tile(height);
  };
  const int64_t width = tiling.panel_width / product_.lanes;
  if (!AsInteger(product_.form.column.extent))
    return Real(tiling.lines) * panel(width) * (Real(product_.vectors) + Real(width - 1) / 2) /
           Real(width);
  const int64_t whole_panels = product_.vectors / width;
  return static_cast<double>(tiling.lines) *
         (static_cast<double>(whole_panels) * panel(width) +
          (product_.vectors % width == 0 ? 0 : panel(product_.vectors % width)));
}

// Of one item. Each line reads its task's weights again.
double ProductCosts::LineTrafficCycles(const ProductTiling& tiling) const {
  const double b = Real(product_.depth * product_.vectors * product_.lanes) * product_.right_bytes;
  const double weights = b * Real(product_.batch) / Real(tiling.column_blocks);
  const double a = a_bytes_ / Real(product_.batch);
  const double readers = Real(std::min<int64_t>(product_.target.threads, tiling.row_blocks));
  return 3 * kExposed * b * Real(tiling.lines) * CyclesPerByte(product_.target, weights) +
         2 * kExposed * a * Real(tiling.column_blocks - 1) *
             CyclesPerByte(product_.target, a_bytes_) +
         a * Real(tiling.column_blocks > 1 && product_.target.threads > 1) *
             kCrossCoreCyclesPerByte +
         b * WeightCyclesPerByte() * readers;
}

double ProductCosts::WeightCyclesPerByte() const {
  return kMemoryCyclesPerByte / Real(product_.form.workload.repeats);
}

// The part of the time to move data that arithmetic does not hide.
double ProductCosts::TrafficCycles(const ProductTiling& tiling) const {
  const double b = Real(product_.depth * product_.vectors * product_.lanes) * product_.right_bytes;
  const double output =
      Real(product_.rows * product_.vectors * product_.lanes) * product_.result_bytes;
  // The rows of a convolution overlap, so fewer bytes are held than are read.
  const double a_read = Real(product_.rows * product_.depth) * product_.left_bytes;
  const double a = std::min(a_bytes_ / Real(product_.batch), a_read);
  const double slices = Real(product_.depth / tiling.slice);
  const double a_block = std::min(a, a_read / slices) / Real(tiling.row_blocks);
  const double b_block = b / slices / Real(tiling.column_blocks);
  const double tile = a_read / slices / Real(tiling.tiles);
  const double panel = b / slices / Real(tiling.panels);
  const double output_block = output / Real(tiling.row_blocks * tiling.column_blocks);
  const auto cost = [&](double bytes, double footprint) {
    return bytes * CyclesPerByte(product_.target, footprint);
  };

  // Each operand is read again after whatever the loops inside its own touch.
  const double between_panels = tiling.tiles_inner ? a_block + 2 * panel : tile + panel;
  const double between_tiles = tiling.tiles_inner ? panel + tile : b_block + tile;
  const double task = (a_block + b_block) * slices + output_block;
  const bool columns_outer = tiling.columns_outer || tiling.row_blocks == 1;
  const double cached =
      cost(std::min(a_read, 3 * a) * Real(tiling.panels - tiling.column_blocks), between_panels) +
      cost(b * Real(tiling.tiles - tiling.row_blocks), between_tiles) +
      2 * cost(a * Real(tiling.column_blocks - 1), columns_outer ? a + task : task) +
      2 * cost(b * Real(tiling.row_blocks - 1), columns_outer ? task : b + task) +
      8 * cost(output * (slices - 1), a_block + b_block + output_block);

  // Narrow blocks write short pieces of far-apart rows, which no prefetcher follows.
  const double piece =
      product_.result_bytes * Real(tiling.tiles_inner
                                       ? tiling.panel_width
                                       : product_.vectors * product_.lanes / tiling.column_blocks);
  const double scattered =
      cost(output, output + a) * (tiling.panels == 1 ? 0 : std::min(1.0, 96 / piece));

  // Weights come from memory, once for each thread that needs them.
  const double readers =
      columns_outer ? 1 : Real(std::min<int64_t>(product_.target.threads, tiling.row_blocks));
  const double tiles_in_block = Real(tiling.tiles) / Real(tiling.row_blocks);
  const double hidden =
      tiling.prefetch && tiles_in_block >= 3
          ? 0.8
          : (tiling.streams ? 0.025 * Real(tiling.panel_width / product_.lanes) : 0);

  // Most kernels share out rows. Threads that take columns instead each fetch the rows of the
  // others, and leave them results to fetch.
  const double sharers =
      columns_outer && product_.batch == 1
          ? Real(std::min<int64_t>(product_.target.threads, tiling.column_blocks))
          : 1;
  const double exchanged = (a + output / sharers) * (sharers - 1);
  // The groups of a convolution lie between each other, so one at a time reads short pieces too.
  const double pieces = interleaved_ ? 2 * cost(a + output, a_bytes_) : 0;
  return kExposed * cached + scattered + pieces +
         b * WeightCyclesPerByte() * readers * (1 - hidden) + exchanged * kCrossCoreCyclesPerByte;
}

double PackingCycles(const Contraction& form, const Target& target) {
  if (form.has_open_depth() || PacksAtCompileTime(form.workload, SourceOf(form.b))) return 0;
  const int lanes = LanesOf(target, form.b.dtype());
  return PointsIn(form.batch + form.nest.reduced) * std::ceil(PointsIn({form.column}) / lanes) *
         (VectorCycles(form.b, form.column, lanes) + 0.5);
}

}  // namespace tunesmith
