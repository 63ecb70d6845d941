// Dense layers, batched matrix products and convolutions that mix channels: a panel product, whose
// blocks are parallel tasks.

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include "compiler/sketches/decisions.h"
#include "compiler/tiles/costs.h"
#include "compiler/tiles/panel_product.h"
#include "compiler/tiles/register_tile.h"
#include "compiler/tiles/vector_nest.h"
#include "support/arithmetic.h"

namespace tunesmith {
namespace {

constexpr int64_t kMaxVectors = 8;
constexpr int64_t kShortestSlice = 64;
constexpr int64_t kCacheWayBytes = 4096;
constexpr double kCacheWays = 8;
constexpr int64_t kBlockSizes[] = {1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 128, 256, 1024};

// The least block size that cuts `count` into as many blocks as `size` does.
int64_t LeastEquivalent(int64_t size, int64_t count) {
  return *std::ranges::find_if(
      kBlockSizes, [&](int64_t least) { return CeilDiv(count, least) <= CeilDiv(count, size); });
}

std::vector<int64_t> SliceLengths(const Axes& depth) {
  std::set<int64_t> lengths;
  int64_t inner = 1;
  for (auto axis = depth.rbegin(); axis != depth.rend(); ++axis) {
    const int64_t extent = *AsInteger(axis->extent);
    for (int64_t divisor = 1; divisor * divisor <= extent; ++divisor) {
      if (extent % divisor == 0) lengths.insert({inner * divisor, inner * (extent / divisor)});
    }
    inner *= extent;
  }
  // The slices' sums are added in one sequence.
  const int64_t shortest = std::max(std::min(inner, kShortestSlice), CeilDiv(inner, kLongSum));
  return {lengths.lower_bound(shortest), lengths.end()};
}

class ContractionSketch {
 public:
  static constexpr std::string_view kName = "contraction";
  static constexpr int kVersion = 2;

  struct Choices {
    int64_t rows;  // Of a register tile.
    int64_t vectors;
    int64_t row_block;     // The tiles of a task,
    int64_t column_block;  // and its panels. Tasks differ in size by at most one of each.
    int64_t slice;
    int64_t columns_outer;  // Neighbouring tasks, and so each thread's, share columns and not rows.
    int64_t tiles_inner;
    int64_t unroll;
    int64_t prefetch;  // Fetches the next panel from memory while this one is in use.
    int64_t streams;
  };

  ContractionSketch(Contraction contraction, const Target& target)
      : form_(std::move(contraction)),
        target_(target),
        lanes_(LanesOf(target, form_.a.dtype())),
        batch_(static_cast<int64_t>(PointsIn(form_.batch))),
        rows_(static_cast<int64_t>(PointsIn(form_.rows))),
        vectors_(CeilDiv(*AsInteger(form_.column.extent), lanes_)),
        depth_(static_cast<int64_t>(PointsIn(form_.nest.reduced))),
        run_(*AsInteger(form_.nest.reduced.back().extent)),
        constant_(PacksAtCompileTime(form_.workload, SourceOf(form_.b))),
        a_bytes_(static_cast<double>(Typical(SpanOf(form_.workload.operands[SourceOf(form_.a)])) *
                                     SizeOf(form_.a.dtype()))),
        epilogue_cycles_(
            VectorCycles(form_.nest.value, form_.column, lanes_) +
            (FixedStrideOf(form_.nest.at[0], form_.column.variable) == 1 ? 1 : lanes_)) {
    if (!form_.rows.empty()) {
      const int64_t stride = FixedStrideOf(form_.a.arg(0), form_.rows.back().variable).value_or(1) *
                             SizeOf(form_.a.dtype());
      rows_per_set_ = static_cast<double>(std::gcd(stride, kCacheWayBytes)) / kCacheWayBytes;
    }
    for (size_t index = 0; index < form_.workload.stages.size(); ++index) {
      const VectorNest& nest =
          nests_.emplace_back(CanonicalNest(form_.workload, form_.workload.stages[index]), target);
      if (index != form_.stage) other_cycles_ += nest.EstimateCycles(nest.BestOptions());
    }
  }

  Decisions<Choices> Declare() const {
    const std::vector<int64_t> blocks(std::begin(kBlockSizes), std::end(kBlockSizes));
    // Slices keep their sums in the output, which needs the sums' type for that.
    // And a last tile that repeats a row would add its sums twice.
    const bool can_slice =
        form_.nest.value.dtype() == form_.a.dtype() && AsDims(ExtentsOf(form_.rows));
    return {{"rows", &Choices::rows, UpTo(std::min(RegisterTile::kMaxRows, rows_))},
            {"vectors", &Choices::vectors, UpTo(std::min(kMaxVectors, vectors_))},
            {"row_block", &Choices::row_block, blocks},
            {"column_block", &Choices::column_block, blocks},
            {"slice", &Choices::slice,
             can_slice ? SliceLengths(form_.nest.reduced) : std::vector{depth_}},
            {"columns_outer", &Choices::columns_outer, {0, 1}},
            {"tiles_inner", &Choices::tiles_inner, {0, 1}},
            {"unroll", &Choices::unroll, {1, 2, 4, 8}},
            {"prefetch", &Choices::prefetch, {0, 1}},
            {"streams", &Choices::streams, {0, 1}}};
  }

  void Legalize(Choices& c) const {
    while (c.rows > 1 && !RegisterTile::Fits(c.rows, c.vectors, target_.registers)) --c.rows;
    c.rows = CeilDiv(rows_, CeilDiv(rows_, c.rows));
    const Tiling tiling = TilingFor(c);
    c.row_block = LeastEquivalent(c.row_block, tiling.tiles);
    c.column_block = LeastEquivalent(c.column_block, tiling.panels);
    if (tiling.row_blocks == 1 || tiling.column_blocks == 1) c.columns_outer = 0;
    if (c.row_block == 1 || c.column_block == 1) c.tiles_inner = 1;
    if (c.tiles_inner == 0 || !constant_) c.prefetch = 0;
    if (c.prefetch != 0 || c.vectors == 1 || !constant_) c.streams = 0;
    while (c.unroll > std::min(run_, c.slice)) c.unroll /= 2;
  }

  double EstimateCycles(const Choices& choices) const {
    const Tiling tiling = TilingFor(choices);
    const double cycles =
        static_cast<double>(batch_) * (ArithmeticCycles(tiling) + TrafficCycles(tiling));
    return other_cycles_ +
           ParallelCycles(target_, cycles, batch_ * tiling.row_blocks * tiling.column_blocks);
  }

  Program Lower(const Choices& choices) const {
    ProgramBuilder program(form_.workload);
    for (size_t index = 0; index < nests_.size(); ++index) {
      if (index == form_.stage) {
        LowerProduct(program, TilingFor(choices));
      } else {
        nests_[index].Lower(program.loops(), nests_[index].BestOptions());
      }
    }
    return std::move(program).Finish();
  }

 private:
  // The choices, and the counts that follow from them.
  struct Tiling : Choices {
    int64_t tiles;
    int64_t panel_width;
    int64_t panels;
    int64_t row_blocks;
    int64_t column_blocks;
  };

  Tiling TilingFor(const Choices& c) const {
    const int64_t tiles = CeilDiv(rows_, c.rows);
    const int64_t panels = CeilDiv(vectors_, c.vectors);
    return {c,
            tiles,
            c.vectors * lanes_,
            panels,
            CeilDiv(tiles, c.row_block),
            CeilDiv(panels, c.column_block)};
  }

  void LowerProduct(ProgramBuilder& program, const Tiling& tiling) const {
    // Rows that are counted at run time get tiles as tall as a typical count would.
    const Expr rows = Product(ExtentsOf(form_.rows));
    const RowTiles tiles = AsInteger(rows) ? RowTiles::Balanced(rows_, tiling.tiles)
                                           : RowTiles::Equal(rows, tiling.rows);
    const Panels panels{*AsInteger(form_.column.extent), tiling.panel_width};
    const Slices slices(form_.nest.reduced, tiling.slice);
    const PackedPanels packed = PackPanels(program, form_, panels, lanes_, tiling.streams != 0);
    const bool results_are_far =
        tiling.panels > 1 &&
        batch_ * rows_ * vectors_ * lanes_ * SizeOf(form_.a.dtype()) > target_.l2_bytes / 8;

    LoopBuilder& loops = program.loops();
    Exprs grid = {batch_, tiling.row_blocks, tiling.column_blocks};
    if (tiling.columns_outer) std::swap(grid[1], grid[2]);
    loops.Parallel(Product(grid), [&](const Expr& task) {
      Exprs cell = Unravel(task, grid);
      if (tiling.columns_outer) std::swap(cell[1], cell[2]);
      const Expr number = batch_ == 1 ? 0 : cell[0];
      const Bindings item = PointAt(form_.batch, number);
      const PanelProduct product{
          .kernel = FusedMultiplyAdd(form_.a.dtype(), lanes_),
          .left = InPlace(form_.a, form_.rows, slices, item),
          .right = packed.From(number * tiling.panels),
          .accumulator = IntoResults(form_, item, slices.count, results_are_far),
          .tiles = tiles,
          .panels = panels,
          .slices = slices,
          .unroll = tiling.unroll,
          .tiles_inner = tiling.tiles_inner != 0,
          .prefetching_tiles = tiling.prefetch ? tiling.tiles / tiling.row_blocks : 0};
      const IndexRange its_panels =
          ShareOf(loops, "panel", cell[2], tiling.column_blocks, tiling.panels);
      const IndexRange its_tiles =
          ShareOf(loops, "tile", cell[1], tiling.row_blocks, tiles.count());
      product.Multiply(loops, its_tiles, its_panels);
    });
  }

  // Of one register tile over the whole depth, with its operands in the nearest cache.
  double TileCycles(const Tiling& tiling, double rows, double vectors) const {
    const auto unroll = static_cast<double>(tiling.unroll);
    const double sums = rows * vectors;

    // Rows that are not evenly spaced each need a register for their address.
    const bool scattered = form_.rows.size() > 1;
    const double overhead =
        (tiling.prefetch ? 4 : 3) / unroll + (scattered ? std::max(0.0, rows - 9) : 0);
    const double step = RegisterTile::StepCycles(rows, vectors) + 0.1 * overhead + 0.004 * unroll +
                        0.3 * std::max(0.0, rows * rows_per_set_ - kCacheWays);
    const auto depth = static_cast<double>(depth_);
    const double runs = depth / static_cast<double>(std::min(run_, tiling.slice));
    const double slices = depth / static_cast<double>(tiling.slice);
    return depth * step + 4 * runs + slices * (24 + 2 * sums + (scattered ? 4 * rows : 0)) +
           sums * epilogue_cycles_;
  }

  double ArithmeticCycles(const Tiling& tiling) const {
    const int64_t height = rows_ / tiling.tiles;
    const int64_t taller = rows_ % tiling.tiles;
    const auto panel = [&](int64_t vectors) {
      const auto tile = [&](int64_t rows) {
        return TileCycles(tiling, static_cast<double>(rows), static_cast<double>(vectors));
      };
      return static_cast<double>(taller) * tile(height + 1) +
             static_cast<double>(tiling.tiles - taller) * tile(height);
    };
    const int64_t width = tiling.panel_width / lanes_;
    const int64_t whole_panels = vectors_ / width;
    return static_cast<double>(whole_panels) * panel(width) +
           (vectors_ % width == 0 ? 0 : panel(vectors_ % width));
  }

  // The part of the time to move data that arithmetic does not hide.
  double TrafficCycles(const Tiling& tiling) const {
    constexpr double kExposed = 0.15;
    constexpr double kCrossCoreCyclesPerByte = 0.1;
    const auto real = [](int64_t count) { return static_cast<double>(count); };
    const double element = SizeOf(form_.a.dtype());
    const double b = real(depth_ * vectors_ * lanes_) * element;
    const double output = real(rows_ * vectors_ * lanes_) * element;
    // The rows of a convolution overlap, so fewer bytes are held than are read.
    const double a_read = real(rows_ * depth_) * element;
    const double a = std::min(a_bytes_ / real(batch_), a_read);
    const double slices = real(depth_ / tiling.slice);
    const double a_block = std::min(a, a_read / slices) / real(tiling.row_blocks);
    const double b_block = b / slices / real(tiling.column_blocks);
    const double tile = a_read / slices / real(tiling.tiles);
    const double panel = b / slices / real(tiling.panels);
    const double output_block = output / real(tiling.row_blocks * tiling.column_blocks);
    const auto cost = [&](double bytes, double footprint) {
      return bytes * CyclesPerByte(target_, footprint);
    };

    // Each operand is read again after whatever the loops inside its own touch.
    const double between_panels = tiling.tiles_inner ? a_block + 2 * panel : tile + panel;
    const double between_tiles = tiling.tiles_inner ? panel + tile : b_block + tile;
    const double task = (a_block + b_block) * slices + output_block;
    const bool columns_outer = tiling.columns_outer || tiling.row_blocks == 1;
    const double cached =
        cost(std::min(a_read, 3 * a) * real(tiling.panels - tiling.column_blocks), between_panels) +
        cost(b * real(tiling.tiles - tiling.row_blocks), between_tiles) +
        2 * cost(a * real(tiling.column_blocks - 1), columns_outer ? a + task : task) +
        2 * cost(b * real(tiling.row_blocks - 1), columns_outer ? task : b + task) +
        8 * cost(output * (slices - 1), a_block + b_block + output_block);

    // Narrow blocks write short pieces of far-apart rows, which no prefetcher follows.
    const double piece =
        element *
        real(tiling.tiles_inner ? tiling.panel_width : vectors_ * lanes_ / tiling.column_blocks);
    const double scattered =
        cost(output, output + a) * (tiling.panels == 1 ? 0 : std::min(1.0, 96 / piece));

    // Weights come from memory, once for each thread that needs them.
    const double readers =
        columns_outer ? 1 : real(std::min<int64_t>(target_.threads, tiling.row_blocks));
    const double tiles_in_block = real(tiling.tiles) / real(tiling.row_blocks);
    const double hidden = tiling.prefetch && tiles_in_block >= 3
                              ? 0.8
                              : (tiling.streams ? 0.025 * real(tiling.panel_width / lanes_) : 0);

    // Most kernels share out rows. Threads that take columns instead each fetch the rows of the
    // others, and leave them results to fetch.
    const double sharers = columns_outer && batch_ == 1
                               ? real(std::min<int64_t>(target_.threads, tiling.column_blocks))
                               : 1;
    const double exchanged = (a + output / sharers) * (sharers - 1);
    return kExposed * cached + scattered + b * kMemoryCyclesPerByte * readers * (1 - hidden) +
           exchanged * kCrossCoreCyclesPerByte;
  }

  Contraction form_;
  Target target_;
  int lanes_;
  int64_t batch_;
  int64_t rows_;
  int64_t vectors_;  // Across all columns.
  int64_t depth_;
  int64_t run_;  // The innermost axis of the depth.
  bool constant_;
  double a_bytes_;
  double epilogue_cycles_;
  std::vector<VectorNest> nests_;  // For each stage.
  double other_cycles_ = 0;
  // The share of a tile's rows that compete for one set of the nearest cache.
  double rows_per_set_ = 0;
};

}  // namespace

std::unique_ptr<Sketch> FitContraction(const Workload& workload, const Target& target) {
  std::optional<Contraction> contraction = MatchContraction(workload, FirstFactor::kCopied);
  return contraction ? MakeSketch(ContractionSketch(std::move(*contraction), target)) : nullptr;
}

}  // namespace tunesmith
