// Dense layers, batched matrix products and convolutions that mix channels: a panel product, whose
// blocks are parallel tasks.

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include "compiler/expr/size.h"
#include "compiler/sketches/decisions.h"
#include "compiler/tiles/arithmetic.h"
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
constexpr double kExposed = 0.15;  // The share of the traffic between caches that takes time.
constexpr double kCrossCoreCyclesPerByte = 0.1;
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
  static constexpr int kVersion = 3;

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
    // Tiles stay within a line of an image, so that their rows share an address, and a task takes
    // all the groups of a line before the next.
    int64_t by_line;
  };

  ContractionSketch(Contraction contraction, const Arithmetic& arithmetic, const Target& target)
      : form_(std::move(contraction)),
        arithmetic_(arithmetic),
        target_(target),
        lanes_(arithmetic.kernel.sums.lanes),
        batch_(static_cast<int64_t>(PointsIn(form_.batch))),
        rows_(static_cast<int64_t>(PointsIn(form_.rows))),
        line_(form_.rows.size() > 1 ? AsInteger(form_.rows.back().extent).value_or(0) : 0),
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
      interleaved_ = line_ > 0 && !form_.batch.empty() &&
                     FixedStrideOf(form_.nest.at[0], form_.batch.back().variable) <
                         FixedStrideOf(form_.nest.at[0], form_.rows.front().variable);
    }
    if (form_.copy) {
      copy_.emplace(*form_.copy, target);
      copy_cycles_ = copy_->EstimateCycles(copy_->BestOptions()) +
                     HandoverCycles(target, form_.workload.operands.back());
    }
  }

  Decisions<Choices> Declare() const {
    const std::vector<int64_t> blocks(std::begin(kBlockSizes), std::end(kBlockSizes));
    // Slices keep their sums in the output, which needs the sums' type for that.
    // And a last tile that repeats rows would add its sums twice.
    const bool can_slice = form_.nest.value.dtype() == arithmetic_.kernel.sums.dtype && fixed_rows_;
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
            {"streams", &Choices::streams, {0, 1}},
            {"by_line", &Choices::by_line, line_ > 0 ? ChoiceList{0, 1} : ChoiceList{0}}};
  }

  void Legalize(Choices& c) const {
    while (c.rows > 1 &&
           !RegisterTile::Fits(arithmetic_.kernel, c.rows, c.vectors, target_.registers))
      --c.rows;
    const int64_t rows = c.by_line ? line_ : rows_;
    c.rows = CeilDiv(rows, CeilDiv(rows, c.rows));
    const Tiling tiling = TilingFor(c);
    c.row_block = LeastEquivalent(c.row_block, c.by_line ? tiling.lines : tiling.tiles);
    c.column_block = LeastEquivalent(c.column_block, tiling.panels);
    if (tiling.row_blocks == 1 || tiling.column_blocks == 1) c.columns_outer = 0;
    if ((c.row_block == 1 && !c.by_line) || c.column_block == 1) c.tiles_inner = 1;
    if (c.tiles_inner == 0 || c.by_line || !constant_) c.prefetch = 0;
    if (c.prefetch != 0 || c.vectors == 1 || !constant_) c.streams = 0;
    while (c.unroll > std::min(run_, c.slice)) c.unroll /= 2;
  }

  double EstimateCycles(const Choices& choices) const {
    const Tiling tiling = TilingFor(choices);
    const double traffic = tiling.by_line ? LineTrafficCycles(tiling) : TrafficCycles(tiling);
    const double cycles = static_cast<double>(batch_) * (ArithmeticCycles(tiling) + traffic);
    const int64_t tasks = (tiling.by_line ? 1 : batch_) * tiling.row_blocks * tiling.column_blocks;
    return copy_cycles_ + ParallelCycles(target_, cycles, tasks);
  }

  Program Lower(const Choices& choices) const {
    ProgramBuilder program(form_.workload);
    if (copy_) copy_->Lower(program.loops(), copy_->BestOptions());
    LowerProduct(program, TilingFor(choices));
    return std::move(program).Finish();
  }

 private:
  // The choices, and the counts that follow from them.
  struct Tiling : Choices {
    int64_t lines;  // All the rows are one, unless the product goes by line.
    int64_t tiles;  // Of a line.
    int64_t panel_width;
    int64_t panels;
    int64_t row_blocks;
    int64_t column_blocks;
  };

  Tiling TilingFor(const Choices& c) const {
    const int64_t lines = c.by_line ? rows_ / line_ : 1;
    const int64_t tiles = CeilDiv(rows_ / lines, c.rows);
    const int64_t panels = CeilDiv(vectors_, c.vectors);
    return {c,
            lines,
            tiles,
            c.vectors * lanes_,
            panels,
            CeilDiv(c.by_line ? lines : tiles, c.row_block),
            CeilDiv(panels, c.column_block)};
  }

  void LowerProduct(ProgramBuilder& program, const Tiling& tiling) const {
    const auto split = tiling.by_line ? form_.rows.end() - 1 : form_.rows.begin();
    const Axes lines(form_.rows.begin(), split);
    const Axes rows(split, form_.rows.end());
    // Rows that are counted at run time get tiles as tall as a typical count would.
    const Expr count = Product(ExtentsOf(rows));
    const RowTiles tiles = AsInteger(count) ? RowTiles::Balanced(*AsInteger(count), tiling.tiles)
                                            : RowTiles::Equal(count, tiling.rows);
    const Panels panels{*AsInteger(form_.column.extent), tiling.panel_width};
    const Slices slices(form_.nest.reduced, tiling.slice);
    const auto right = arithmetic_.right(program, form_, panels, lanes_, tiling.streams != 0);
    const bool results_are_far =
        tiling.panels > 1 && form_.workload.repeats == 1 &&
        batch_ * rows_ * vectors_ * lanes_ * SizeOf(form_.a.dtype()) > target_.l2_bytes / 8;

    const auto product_for = [&](const Expr& item, const Bindings& line) {
      const Bindings others = PointAt(form_.batch, item) + line;
      return PanelProduct{
          .kernel = arithmetic_.kernel,
          .left = arithmetic_.left(form_, rows, slices, others),
          .right = right(item * tiling.panels),
          .accumulator = IntoResults(form_, rows, others, slices.count, results_are_far),
          .tiles = tiles,
          .panels = panels,
          .slices = slices,
          .unroll = tiling.unroll,
          .tiles_inner = tiling.tiles_inner != 0,
          .prefetching_tiles = tiling.prefetch ? tiling.tiles / tiling.row_blocks : 0};
    };

    LoopBuilder& loops = program.loops();
    Exprs grid = {tiling.by_line ? 1 : batch_, tiling.row_blocks, tiling.column_blocks};
    if (tiling.columns_outer) std::swap(grid[1], grid[2]);
    loops.Parallel(Product(grid), [&](const Expr& task) {
      Exprs cell = Unravel(task, grid);
      if (tiling.columns_outer) std::swap(cell[1], cell[2]);
      const IndexRange its_panels =
          ShareOf(loops, "panel", cell[2], tiling.column_blocks, tiling.panels);
      const IndexRange block = ShareOf(loops, "row", cell[1], tiling.row_blocks,
                                       tiling.by_line ? Product(ExtentsOf(lines)) : tiles.count());
      if (!tiling.by_line)
        return product_for(batch_ == 1 ? 0 : cell[0], {}).Multiply(loops, block, its_panels);
      loops.For("line", block.begin, block.end, [&](const Expr& line) {
        loops.For("item", batch_, [&](const Expr& item) {
          product_for(item, PointAt(lines, line)).Multiply(loops, {0, tiles.count()}, its_panels);
        });
      });
    });
  }

  // Of one register tile over the whole depth, with its operands in the nearest cache.
  double TileCycles(const Tiling& tiling, double rows, double vectors) const {
    const auto unroll = static_cast<double>(tiling.unroll);
    const double sums = rows * vectors;

    // Rows that are not evenly spaced each need a register for their address.
    const bool scattered = form_.rows.size() > 1 && !tiling.by_line;
    const double overhead =
        (tiling.prefetch ? 4 : 3) / unroll + (scattered ? std::max(0.0, rows - 9) : 0);
    const double step = RegisterTile::StepCycles(arithmetic_.kernel, rows, vectors) +
                        0.1 * overhead + 0.004 * unroll +
                        0.3 * std::max(0.0, rows * rows_per_set_ - kCacheWays);
    const auto depth = static_cast<double>(depth_);
    const double runs = depth / static_cast<double>(std::min(run_, tiling.slice));
    const double slices = depth / static_cast<double>(tiling.slice);
    return depth * step + 4 * runs + slices * (24 + 2 * sums + (scattered ? 4 * rows : 0)) +
           sums * epilogue_cycles_;
  }

  double ArithmeticCycles(const Tiling& tiling) const {
    const int64_t line = rows_ / tiling.lines;
    const bool balanced = tiling.by_line || fixed_rows_;
    const int64_t height = balanced ? line / tiling.tiles : tiling.rows;
    const int64_t taller = balanced ? line % tiling.tiles : 0;
    const auto panel = [&](int64_t vectors) {
      const auto tile = [&](int64_t rows) {
        return TileCycles(tiling, static_cast<double>(rows), static_cast<double>(vectors));
      };
      return static_cast<double>(taller) * tile(height + 1) +
             static_cast<double>(tiling.tiles - taller) * tile(height);
    };
    const int64_t width = tiling.panel_width / lanes_;
    const int64_t whole_panels = vectors_ / width;
    return static_cast<double>(tiling.lines) *
           (static_cast<double>(whole_panels) * panel(width) +
            (vectors_ % width == 0 ? 0 : panel(vectors_ % width)));
  }

  // Of one item. Each line reads its task's weights again.
  double LineTrafficCycles(const Tiling& tiling) const {
    const double element = SizeOf(form_.a.dtype());
    const double b = Real(depth_ * vectors_ * lanes_) * element;
    const double weights = b * Real(batch_) / Real(tiling.column_blocks);
    const double a = a_bytes_ / Real(batch_);
    const double readers = Real(std::min<int64_t>(target_.threads, tiling.row_blocks));
    return 3 * kExposed * b * Real(tiling.lines) * CyclesPerByte(target_, weights) +
           2 * kExposed * a * Real(tiling.column_blocks - 1) * CyclesPerByte(target_, a_bytes_) +
           a * Real(tiling.column_blocks > 1 && target_.threads > 1) * kCrossCoreCyclesPerByte +
           b * WeightCyclesPerByte() * readers;
  }

  double WeightCyclesPerByte() const { return kMemoryCyclesPerByte / Real(form_.workload.repeats); }

  // The part of the time to move data that arithmetic does not hide.
  double TrafficCycles(const Tiling& tiling) const {
    const double element = SizeOf(form_.a.dtype());
    const double b = Real(depth_ * vectors_ * lanes_) * element;
    const double output = Real(rows_ * vectors_ * lanes_) * element;
    // The rows of a convolution overlap, so fewer bytes are held than are read.
    const double a_read = Real(rows_ * depth_) * element;
    const double a = std::min(a_bytes_ / Real(batch_), a_read);
    const double slices = Real(depth_ / tiling.slice);
    const double a_block = std::min(a, a_read / slices) / Real(tiling.row_blocks);
    const double b_block = b / slices / Real(tiling.column_blocks);
    const double tile = a_read / slices / Real(tiling.tiles);
    const double panel = b / slices / Real(tiling.panels);
    const double output_block = output / Real(tiling.row_blocks * tiling.column_blocks);
    const auto cost = [&](double bytes, double footprint) {
      return bytes * CyclesPerByte(target_, footprint);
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
        element *
        Real(tiling.tiles_inner ? tiling.panel_width : vectors_ * lanes_ / tiling.column_blocks);
    const double scattered =
        cost(output, output + a) * (tiling.panels == 1 ? 0 : std::min(1.0, 96 / piece));

    // Weights come from memory, once for each thread that needs them.
    const double readers =
        columns_outer ? 1 : Real(std::min<int64_t>(target_.threads, tiling.row_blocks));
    const double tiles_in_block = Real(tiling.tiles) / Real(tiling.row_blocks);
    const double hidden = tiling.prefetch && tiles_in_block >= 3
                              ? 0.8
                              : (tiling.streams ? 0.025 * Real(tiling.panel_width / lanes_) : 0);

    // Most kernels share out rows. Threads that take columns instead each fetch the rows of the
    // others, and leave them results to fetch.
    const double sharers = columns_outer && batch_ == 1
                               ? Real(std::min<int64_t>(target_.threads, tiling.column_blocks))
                               : 1;
    const double exchanged = (a + output / sharers) * (sharers - 1);
    // The groups of a convolution lie between each other, so one at a time reads short pieces too.
    const double pieces = interleaved_ ? 2 * cost(a + output, a_bytes_) : 0;
    return kExposed * cached + scattered + pieces +
           b * WeightCyclesPerByte() * readers * (1 - hidden) + exchanged * kCrossCoreCyclesPerByte;
  }

  Contraction form_;
  Arithmetic arithmetic_;
  Target target_;
  int lanes_;
  int64_t batch_;
  int64_t rows_;
  int64_t line_;     // The innermost of several axes of rows, if it is fixed. Otherwise 0.
  int64_t vectors_;  // Across all columns.
  int64_t depth_;
  int64_t run_;  // The innermost axis of the depth.
  bool constant_;
  double a_bytes_;
  double epilogue_cycles_;
  bool fixed_rows_ = AsDims(ExtentsOf(form_.rows)).has_value();
  bool interleaved_ = false;
  std::optional<VectorNest> copy_;
  double copy_cycles_ = 0;
  // The share of a tile's rows that compete for one set of the nearest cache.
  double rows_per_set_ = 0;
};

}  // namespace

std::unique_ptr<Sketch> FitContraction(const Workload& workload, const Target& target) {
  std::optional<Contraction> contraction = MatchContraction(workload, FirstFactor::kCopied);
  if (!contraction) return nullptr;
  const std::optional<Arithmetic> arithmetic = ArithmeticFor(*contraction, target);
  if (!arithmetic) return nullptr;
  return MakeSketch(ContractionSketch(std::move(*contraction), *arithmetic, target));
}

}  // namespace tunesmith
