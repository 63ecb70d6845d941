#include "compiler/tiles/gpu/gemm_tiling.h"

#include <algorithm>

#include "compiler/tiles/gpu/costs.h"
#include "compiler/tiles/gpu/parts.h"
#include "compiler/tiles/register_tile.h"

namespace tunesmith {
namespace {

constexpr int64_t kLanes = GemmTiling::kLanes;

// Carries a block's slices of one factor from memory, through registers, into the two halves of a
// shared buffer. There a slice is stored depth by side, whichever way it lay before.
class Stager {
 public:
  // The block's part of the side is `size` long from `first` on.
  Stager(LoopBuilder& loops, const MatrixFactor& factor, const DepthSlices& slices, int64_t threads,
         const Bindings& batch, const Expr& first, int64_t size, const Expr& thread)
      : loops_(loops),
        factor_(factor),
        slices_(slices),
        dtype_(SizeOf(factor.load.dtype()) < 4 ? DType::kF32 : factor.load.dtype()),
        stride_(size + (factor.along_depth ? GemmTiling::kPadding : 0)),
        buffer_(loops.Shared(dtype_, 2 * slices.length * stride_)) {
    const int64_t count = size * slices.length / factor.lanes;
    takes_part_ = count < threads ? loops.Let("stages", Less(thread, count)) : Bool(true);
    for (int64_t done = 0; done < count; done += threads) {
      Item item = ItemAt(thread + done, size);
      item.place = factor.PlaceAt(loops, batch, first + item.side, size,
                                  factor.along_depth ? 1 : factor.lanes);
      item.held = loops.Assignable("held", Constant({dtype_, static_cast<int>(factor.lanes)}, 0));
      items_.push_back(std::move(item));
    }
  }

  void Fetch(const Expr& slice) const {
    loops_.If(takes_part_, [&] {
      for (const Item& item : items_) {
        const int64_t lanes = factor_.along_depth ? factor_.lanes : 1;
        loops_.Assign(item.held,
                      Cast(dtype_, factor_.LoadAt(item.place, slices_, slice, item.depth, lanes)));
      }
    });
  }

  void Commit(const Expr& half) const {
    loops_.If(takes_part_, [&] {
      for (const Item& item : items_) {
        const Expr index = Ramp(IndexOf(half, item.depth, item.side),
                                factor_.along_depth ? stride_ : 1, item.held.lanes());
        loops_.Store(buffer_, index, item.held);
      }
    });
  }

  Expr Read(const Expr& half, const Expr& depth, const Piece& side) const {
    return Load(buffer_, dtype_, Ramp(IndexOf(half, depth, side.start), 1, side.lanes));
  }

 private:
  // One thread's vector of each slice.
  struct Item {
    Expr side;
    Expr depth;
    Walk::Place place;
    Expr held;
  };

  // Along the depth, a warp takes 8 elements, a whole sector, of each of some places on the side.
  // The padding moves each step of the depth on by 4 banks, so the transposed stores never clash.
  Item ItemAt(const Expr& number, int64_t size) const {
    const int64_t lanes = factor_.lanes;
    if (!factor_.along_depth) {
      const int64_t across = size / lanes;
      return {loops_.Let("side", number % across * lanes), loops_.Let("depth", number / across)};
    }
    const int64_t group = GemmTiling::kLeastDepth / lanes;
    return {loops_.Let("side", number / group % size),
            loops_.Let("depth", (number / (group * size) * group + number % group) * lanes)};
  }

  Expr IndexOf(const Expr& half, const Expr& depth, const Expr& side) const {
    return (half * slices_.length + depth) * stride_ + side;
  }

  LoopBuilder& loops_;
  const MatrixFactor& factor_;
  const DepthSlices& slices_;
  DType dtype_;
  int64_t stride_;
  int buffer_;
  Expr takes_part_;
  std::vector<Item> items_;
};

// A thread's share of one side of the tile, in vectors. Neighbouring lanes have neighbouring
// vectors, so that a warp reads one unbroken stretch of shared memory.
std::vector<Piece> ShareOfSide(LoopBuilder& loops, const Expr& warp, const Expr& lane,
                               int64_t lanes, int64_t count) {
  const int64_t width = std::min(count, kLanes);
  const Expr first = loops.Let("first", warp * (lanes * count) + lane * width);
  std::vector<Piece> pieces;
  for (int64_t done = 0; done < count; done += width)
    pieces.push_back({first + done * lanes, static_cast<int>(width)});
  return pieces;
}

class GemmWriter {
 public:
  GemmWriter(ProgramBuilder& program, const GpuProduct& product, const GemmTiling& tiling)
      : loops_(program.loops()),
        product_(product),
        tiling_(tiling),
        tiles_(product, tiling.rows(), tiling.columns()),
        slices_{Product(ExtentsOf(product.nest.reduced)), tiling.depth, tiling.parts},
        a_(product.a, product.rows, product.nest.reduced, kLanes),
        // Rows of whole sectors.
        b_(product.packs_b
               ? PackSecondFactor(program, product, Innermost::kColumns, 8, kLanes)
               : MatrixFactor(product.b, {product.column}, product.nest.reduced, kLanes)) {}

  void Write() {
    const int64_t threads = tiling_.threads();
    const int64_t resident = ResidentBlocks(product_.gpu, threads, tiling_.registers);
    const SplitLaunch launch{{tiles_.count(), threads, resident}, tiling_.parts};
    launch.Write(loops_, std::bind_front(&GemmWriter::Multiply, this),
                 [&](const Expr& tile, const Expr& thread, const auto& totals) {
                   StoreResults(tile, thread, launch.Sum(loops_, totals));
                 });
  }

 private:
  std::vector<Piece> RowsOf(const Expr& thread) const {
    return ShareOfSide(loops_, thread / kWarpSize / tiling_.warp_columns,
                       thread % kWarpSize / tiling_.lane_columns, tiling_.lane_rows(),
                       tiling_.thread_rows);
  }

  std::vector<Piece> ColumnsOf(const Expr& thread) const {
    return ShareOfSide(loops_, thread / kWarpSize % tiling_.warp_columns,
                       thread % tiling_.lane_columns, tiling_.lane_columns, tiling_.thread_columns);
  }

  Exprs Multiply(const Expr& number, const Expr& part, const Expr& thread) const {
    const auto [batch, top, left] = tiles_.At(loops_, number);
    const Stager a(loops_, a_, slices_, tiling_.threads(), batch, top, tiling_.rows(), thread);
    const Stager b(loops_, b_, slices_, tiling_.threads(), batch, left, tiling_.columns(), thread);
    const std::vector<Piece> rows = RowsOf(thread);
    const std::vector<Piece> columns = ColumnsOf(thread);
    const int height = rows[0].lanes;
    const MicroKernel kernel = FusedMultiplyAdd(product_.nest.term.dtype(), columns[0].lanes);
    RegisterTile sums(loops_, static_cast<int>(tiling_.thread_rows),
                      static_cast<int>(columns.size()), kernel);

    const Expr count = slices_.in_part();
    const auto fetch = [&](const Expr& slice) {
      loops_.If(Less(slice, count), [&] {
        for (const Stager* factor : {&a, &b}) factor->Fetch(part * count + slice);
      });
    };
    // The barrier stands even where there is no slice left. Otherwise the last product would leave
    // the loop, and there the assembler moves each sum into the branch that stores it, and spills.
    const auto stage = [&](const Expr& slice) {
      loops_.If(Less(slice, count), [&] {
        for (const Stager* factor : {&a, &b}) factor->Commit(slice % 2);
      });
      fetch(slice + 1);
      loops_.Barrier();
    };
    // The next slice is on its way while this one is multiplied. Its loads start in the iteration
    // before, where the assembler cannot put them off. One barrier for each slice is enough: a half
    // is written again only after the barrier that follows the other half's turn.
    fetch(0);
    stage(0);
    const Depth slices{.axes = {{Variable("slice"), count}},
                       .longest = kLongGpuSum / tiling_.depth};
    sums.Sum(slices, [&](const Bindings&, const Expr& slice, int64_t) {
      loops_.UnrolledFor("k", tiling_.depth, tiling_.depth, [&](const Expr& k) {
        Exprs lefts;
        for (const Piece& piece : rows)
          lefts.push_back(loops_.Let("a", a.Read(slice % 2, k, piece)));
        sums.AddOuterProduct(
            kernel.steps[0],
            [&](int row, int) { return Lanes(lefts[row / height], row % height, 1); },
            [&](int vector, int) { return b.Read(slice % 2, k, columns[vector]); });
      });
      stage(slice + 1);
    });

    Exprs totals;
    sums.ForEach([&](int, int, const Expr& sum) { totals.push_back(sum); });
    return totals;
  }

  void StoreResults(const Expr& number, const Expr& thread, const Exprs& totals) const {
    const BlockTiles::Tile tile = tiles_.At(loops_, number);
    const std::vector<Piece> columns = ColumnsOf(thread);
    auto total = totals.begin();
    for (const Piece& rows : RowsOf(thread)) {
      for (int row = 0; row < rows.lanes; ++row) {
        for (const Piece& column : columns)
          tiles_.StoreResults(loops_, tile, rows.start + row, column.start, *total++);
      }
    }
  }

  LoopBuilder& loops_;
  const GpuProduct& product_;
  const GemmTiling& tiling_;
  BlockTiles tiles_;
  DepthSlices slices_;
  MatrixFactor a_;
  MatrixFactor b_;
};

}  // namespace

void LowerGemm(ProgramBuilder& program, const GpuProduct& product, const GemmTiling& tiling) {
  GemmWriter(program, product, tiling).Write();
}

}  // namespace tunesmith
