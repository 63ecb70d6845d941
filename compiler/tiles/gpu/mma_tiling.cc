#include "compiler/tiles/gpu/mma_tiling.h"

#include <algorithm>
#include <array>
#include <utility>

#include "compiler/expr/patterns.h"
#include "compiler/tiles/gpu/parts.h"

namespace tunesmith {
namespace {

// Carries a block's slices of one factor into the stages of a shared buffer. There a slice has a
// row for each place on the factor's side, whichever way it lay before.
class Pipe {
 public:
  // Gives the position on the side of each of the block's `size` rows.
  using Positions = std::function<Expr(const Expr& row)>;

  Pipe(LoopBuilder& loops, const MatrixFactor& factor, DType dtype, const MmaTiling& tiling,
       const DepthSlices& slices, int64_t size)
      : loops_(loops),
        factor_(factor),
        dtype_(dtype),
        tiling_(tiling),
        slices_(slices),
        size_(size),
        rows_(loops, dtype, tiling.stages * size, tiling.chunks()) {}

  // Shares out the chunks, so that neighbouring threads read neighbouring elements.
  void Aim(const Bindings& batch, const Positions& position, const Expr& thread) {
    const int64_t chunks = tiling_.chunks();
    const int64_t count = size_ * chunks;
    takes_part_ = count < tiling_.threads() ? Less(thread, count) : Bool(true);
    for (int64_t done = 0; done < count; done += tiling_.threads()) {
      const bool deep = factor_.along_depth;
      const int64_t further = deep ? done / chunks : done % size_;
      const Expr row = deep ? thread / chunks : thread % size_;
      const Expr chunk = deep ? thread % chunks : thread / size_ + done / size_;
      items_.push_back({loops_.Let("to", rows_.IndexOf(0, row + further % 8, chunk)) +
                            rows_.IndexOf(further / 8 * 8, 0, 0),
                        chunk, factor_.PlaceAt(loops_, batch, position(row + further), size_)});
    }
  }

  void Fetch(const Expr& slice, const Expr& stage) const {
    const int64_t elements = SwizzledRows::kChunkBytes / SizeOf(dtype_);
    const int64_t lanes = factor_.along_depth ? factor_.lanes : 1;
    loops_.If(takes_part_, [&] {
      for (const auto& [index, chunk, place] : items_) {
        const Expr first = index + rows_.IndexOf(stage * size_, 0, 0);
        Exprs gathered;
        for (int64_t done = 0; done < elements; done += lanes) {
          const Expr load = factor_.LoadAt(place, slices_, slice, chunk * elements + done, lanes);
          if (IsCopiedAsItIs(factor_, dtype_)) {
            Copy(Ramp(first + done, 1, load.lanes()), load);
            continue;
          }
          const Expr held = loops_.Let("held", Cast(dtype_, load));
          for (int lane = 0; lane < lanes; ++lane) gathered.push_back(Lanes(held, lane, 1));
        }
        if (!gathered.empty())
          loops_.Store(rows_.buffer(), Ramp(first, 1, static_cast<int>(elements)),
                       VectorOf(gathered));
      }
    });
  }

  const SwizzledRows& rows() const { return rows_; }

 private:
  // One thread's chunk of each slice.
  struct Item {
    Expr index;  // In the first stage.
    Expr chunk;
    Walk::Place place;
  };

  // The hardware's copies pad only with zeros, and bytes are padded with their zero point.
  void Copy(const Expr& index, const Expr& load) const {
    if (load.op() != Op::kLoad || !IsGuarded(load) || load.arg(1).lanes() > 1 ||
        IsZero(load.arg(2)))
      return loops_.StoreAsync(rows_.buffer(), index, load);
    loops_.If(
        load.arg(1),
        [&] {
          loops_.StoreAsync(rows_.buffer(), index, Load(SourceOf(load), dtype_, load.arg(0)));
        },
        [&] { loops_.Store(rows_.buffer(), index, load.arg(2)); });
  }

  LoopBuilder& loops_;
  const MatrixFactor& factor_;
  DType dtype_;
  const MmaTiling& tiling_;
  const DepthSlices& slices_;
  int64_t size_;
  SwizzledRows rows_;
  Expr takes_part_;
  std::vector<Item> items_;
};

class MmaWriter {
 public:
  MmaWriter(ProgramBuilder& program, const GpuProduct& product, const TensorCore& core,
            const MmaTiling& tiling)
      : loops_(program.loops()),
        core_(core),
        tiling_(tiling),
        tiles_(product, tiling.rows(), tiling.columns()),
        slices_{product.depth, tiling.steps * core.depth(), tiling.parts},
        a_(product.a, product.rows, product.nest.reduced, ChunkLanes(core)),
        b_(product.packs_b
               ? PackSecondFactor(program, product, Innermost::kDepth, core.depth(),
                                  ChunkLanes(core))
               : MatrixFactor(product.b, {product.column}, product.nest.reduced, ChunkLanes(core))),
        run_(std::min(tiling.warp_width / 4, kWidestAccess / SizeOf(product.nest.value.dtype()))) {}

  void Write(int64_t resident) {
    const SplitLaunch launch{{tiles_.count(), tiling_.threads(), resident}, tiling_.parts};
    launch.Write(loops_, std::bind_front(&MmaWriter::Multiply, this),
                 [&](const Expr& tile, const Expr& thread, const auto& totals) {
                   StoreResults(tile, thread, launch.Sum(loops_, totals));
                 });
  }

 private:
  using Words = std::array<Exprs, 2>;  // Of both factors, for one step.

  Expr TopOfWarp(const Expr& thread) const {
    return thread / kWarpSize / tiling_.warp_columns * tiling_.warp_height;
  }
  Expr LeftOfWarp(const Expr& thread) const {
    return thread / kWarpSize % tiling_.warp_columns * tiling_.warp_width;
  }

  // Of every 8 columns, the tensor core gives a thread 2. So the columns go to it in an order in
  // which a thread's pairs from neighbouring steps make one run, which it can write at once.
  Expr ColumnAt(const Expr& place) const {
    const int64_t group = 4 * run_;
    return place / group * group + place % 8 / 2 * run_ + place % group / 8 * 2 + place % 2;
  }

  Exprs Multiply(const Expr& number, const Expr& part, const Expr& thread) const {
    const BlockTiles::Tile tile = tiles_.At(loops_, number);
    Pipe a(loops_, a_, core_.a.dtype, tiling_, slices_, tiling_.rows());
    Pipe b(loops_, b_, core_.b.dtype, tiling_, slices_, tiling_.columns());
    a.Aim(tile.batch, [&](const Expr& row) { return tile.top + row; }, thread);
    b.Aim(tile.batch, [&](const Expr& row) { return tile.left + ColumnAt(row); }, thread);
    const Expr count = slices_.in_part();
    const auto fetch = [&](const Expr& slice) {
      loops_.If(Less(slice, count), [&] {
        for (const Pipe* pipe : {&a, &b}) pipe->Fetch(part * count + slice, slice % tiling_.stages);
      });
    };

    const auto words_at = [&](const Expr& slice, int64_t step) {
      const Expr stage = slice % tiling_.stages;
      return Words{a.rows().AsFirstFactor(stage * tiling_.rows() + TopOfWarp(thread),
                                          tiling_.warp_height, step, thread % kWarpSize),
                   b.rows().AsSecondFactor(stage * tiling_.columns() + LeftOfWarp(thread),
                                           tiling_.warp_width, step, thread % kWarpSize)};
    };
    return RunPipeline(count, fetch, words_at);
  }

  // Slices are fetched some stages ahead, and a step's words are read while the step before is
  // multiplied. After each wait the next slice has arrived. The barrier shows it to all threads,
  // and frees the stage of the one before.
  Exprs RunPipeline(const Expr& count, const LoopBuilder::IndexedBody& fetch,
                    const std::function<Words(const Expr& slice, int64_t step)>& words_at) const {
    const int64_t ahead = tiling_.stages - 1;
    loops_.For("early", ahead, [&](const Expr& slice) {
      fetch(slice);
      loops_.AwaitWrites(ahead - 1);
    });
    loops_.Barrier();
    Words first = words_at(0, 0);
    for (Exprs& factor : first) {
      for (Expr& words : factor) words = loops_.Assignable("first", words);
    }
    const WarpTile sums(loops_, core_, tiling_.warp_height, tiling_.warp_width);
    loops_.For("slice", count, [&](const Expr& slice) {
      fetch(slice + ahead);
      Words words = first;
      for (int64_t next = 1; next <= tiling_.steps; ++next) {
        if (next == tiling_.steps) {
          loops_.AwaitWrites(ahead - 1);
          loops_.Barrier();
        }
        const Words now =
            std::exchange(words, words_at(slice + next / tiling_.steps, next % tiling_.steps));
        sums.Add(now[0], now[1]);
      }
      for (const int factor : {0, 1}) {
        for (size_t index = 0; index < words[factor].size(); ++index)
          loops_.Assign(first[factor][index], words[factor][index]);
      }
    });
    return sums.Totals();
  }

  void StoreResults(const Expr& number, const Expr& thread, const Exprs& totals) const {
    const BlockTiles::Tile tile = tiles_.At(loops_, number);
    const Expr top = TopOfWarp(thread) + thread % kWarpSize / 4;
    const Expr left = LeftOfWarp(thread) + thread % 4 * run_;
    for (int64_t row = 0; row < tiling_.warp_height; row += 8) {
      for (int64_t column = 0; column < tiling_.warp_width; column += 4 * run_) {
        const int64_t first =
            (row / TensorCore::kRows * tiling_.warp_width + column) / TensorCore::kColumns;
        Exprs run;
        for (int lane = 0; lane < run_; ++lane)
          run.push_back(Lanes(totals[first + lane / 2],
                              (row % TensorCore::kRows == 0 ? 0 : 2) + lane % 2, 1));
        tiles_.StoreResults(loops_, tile, top + row, left + column,
                            loops_.Let("run", VectorOf(run)));
      }
    }
  }

  LoopBuilder& loops_;
  const TensorCore& core_;
  const MmaTiling& tiling_;
  BlockTiles tiles_;
  DepthSlices slices_;
  MatrixFactor a_;
  MatrixFactor b_;
  int64_t run_;  // A thread's neighbouring columns.
};

}  // namespace

bool IsCopiedAsItIs(const MatrixFactor& factor, DType taken_as) {
  return factor.along_depth && factor.load.dtype() == taken_as &&
         factor.lanes * SizeOf(taken_as) >= 4;
}

void LowerMma(ProgramBuilder& program, const GpuProduct& product, const TensorCore& core,
              const MmaTiling& tiling, int64_t resident) {
  MmaWriter(program, product, core, tiling).Write(resident);
}

}  // namespace tunesmith
