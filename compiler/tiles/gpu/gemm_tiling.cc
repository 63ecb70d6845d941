#include "compiler/tiles/gpu/gemm_tiling.h"

#include <algorithm>

#include "compiler/tiles/blocking.h"
#include "compiler/tiles/gpu/costs.h"
#include "compiler/tiles/register_tile.h"
#include "compiler/tiles/vector_nest.h"
#include "support/arithmetic.h"

namespace tunesmith {
namespace {

constexpr int64_t kLanes = 4;

// Carries a block's slices of one factor from memory, through registers, into the two halves of a
// shared buffer. There a slice is stored depth by side, whichever way it lay before.
class Stager {
 public:
  // The block's part of the side is `size` long from `first` on. Its depth runs up to `depth_end`.
  Stager(LoopBuilder& loops, const GemmFactor& factor, const GemmTiling& tiling,
         const Bindings& batch, const Expr& first, int64_t size, int64_t depth_end,
         const Expr& thread)
      : loops_(loops),
        factor_(factor),
        dtype_(SizeOf(factor.load.dtype()) < 4 ? DType::kF32 : factor.load.dtype()),
        slice_(tiling.depth),
        depth_end_(depth_end),
        stride_(size + (factor.along_depth ? GemmTiling::kPadding : 0)),
        buffer_(loops.Shared(dtype_, 2 * slice_ * stride_)) {
    const int64_t count = size * slice_ / factor.lanes;
    takes_part_ = count < tiling.threads() ? loops.Let("stages", Less(thread, count)) : Bool(true);
    const Walk side(factor.side, factor.along_depth ? 1 : factor.lanes);
    for (int64_t done = 0; done < count; done += tiling.threads()) {
      Item item = ItemAt(thread + done, size);
      // What lies past the side's end gives sums that are never stored, so anything will do.
      const Expr position = (first + item.side) / side.lanes();
      const bool whole = IsInteger(side.count() * side.lanes() % size, 0);
      item.place = side.At(loops, whole ? position : Min(position, side.count() - 1));
      item.place.point = batch + item.place.point;
      item.held = loops.Assignable("held", Constant({dtype_, static_cast<int>(factor.lanes)}, 0));
      items_.push_back(std::move(item));
    }
  }

  void Fetch(const Expr& slice) const {
    loops_.If(takes_part_, [&] {
      for (const Item& item : items_) loops_.Assign(item.held, Cast(dtype_, LoadOf(item, slice)));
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

  Expr LoadOf(const Item& item, const Expr& slice) const {
    Exprs extents = ExtentsOf(factor_.depth);
    const Expr position = slice * slice_ + item.depth;
    const Expr total = Product(extents);
    const Expr load =
        ZeroUnless(IsInteger(total, depth_end_) ? Bool(true) : Less(position, total), factor_.load);
    Exprs indices = Unravel(position, extents);
    // Where no slice straddles the innermost axis, the divisions are the same for all threads.
    if (IsInteger(extents.back() % slice_, 0)) {
      extents.back() = extents.back() / slice_;
      indices = Unravel(slice, extents);
      indices.back() = indices.back() * slice_ + item.depth;
    }
    const Bindings point = Bind(VariablesOf(factor_.depth), indices);
    if (!factor_.along_depth) return item.place(load, point);
    return Vectorize(load, factor_.depth.back().variable, {indices.back(), item.held.lanes()},
                     point + item.place.point);
  }

  Expr IndexOf(const Expr& half, const Expr& depth, const Expr& side) const {
    return (half * slice_ + depth) * stride_ + side;
  }

  LoopBuilder& loops_;
  const GemmFactor& factor_;
  DType dtype_;
  int64_t slice_;
  int64_t depth_end_;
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
        slices_(CeilDiv(CeilDiv(product.depth, tiling.depth), tiling.parts)),
        depth_end_(slices_ * tiling.parts * tiling.depth),
        rows_(product.rows, 1),
        a_(product.a, product.rows, product.nest.reduced),
        b_(product.packs_b ? PackB(program)
                           : GemmFactor(product.b, {product.column}, product.nest.reduced)) {
    if (tiling.parts > 1) split_.emplace(loops_, product.nest, tiling.parts);
  }

  void Write() {
    const Exprs grid = {product_.batches, tiling_.parts, CeilDiv(rows_.count(), tiling_.rows()),
                        CeilDiv(product_.columns, tiling_.columns())};
    const int64_t threads = tiling_.threads();
    const int64_t resident = ResidentBlocks(product_.gpu, threads, tiling_.registers);
    loops_.Launch({Product(grid), threads, resident}, [&](const Expr& block, const Expr& thread) {
      const Exprs at = Unravel(block, grid);
      WriteBlock(Walk(product_.batch, 1).At(loops_, at[0]).point, loops_.Let("part", at[1]),
                 loops_.Let("top", at[2] * tiling_.rows()),
                 loops_.Let("left", at[3] * tiling_.columns()), thread);
    });
    if (!split_) return;
    const ThreadNest joining(split_->joining, product_.gpu);
    joining.Lower(loops_, joining.BestOptions());
  }

 private:
  // Padded with zeros to whole tiles, so that its loads need no guard.
  GemmFactor PackB(ProgramBuilder& program) const {
    const Axis depth{Variable("k"), depth_end_};
    const Axis column{product_.column.variable, RoundUp(product_.columns, tiling_.columns())};
    const Axes& reduced = product_.nest.reduced;
    const Expr inside =
        And(Less(depth.variable, product_.depth), Less(column.variable, product_.columns));
    const Expr load = Substitute(product_.b, PointAt(reduced, depth.variable));
    return {PackDensely(program, product_.batch + Axes{depth, column}, ZeroUnless(inside, load)),
            {column},
            {depth}};
  }

  void WriteBlock(const Bindings& batch, const Expr& part, const Expr& top, const Expr& left,
                  const Expr& thread) {
    const Stager a(loops_, a_, tiling_, batch, top, tiling_.rows(), depth_end_, thread);
    const Stager b(loops_, b_, tiling_, batch, left, tiling_.columns(), depth_end_, thread);
    const Expr warp = thread / kWarpSize;
    const Expr lane = thread % kWarpSize;
    const std::vector<Piece> rows =
        ShareOfSide(loops_, warp / tiling_.warp_columns, lane / tiling_.lane_columns,
                    tiling_.lane_rows(), tiling_.thread_rows);
    const std::vector<Piece> columns =
        ShareOfSide(loops_, warp % tiling_.warp_columns, lane % tiling_.lane_columns,
                    tiling_.lane_columns, tiling_.thread_columns);
    const int height = rows[0].lanes;
    const MicroKernel kernel = FusedMultiplyAdd(product_.nest.term.dtype(), columns[0].lanes);
    RegisterTile sums(loops_, static_cast<int>(tiling_.thread_rows),
                      static_cast<int>(columns.size()), kernel);

    const auto fetch = [&](const Expr& slice) {
      loops_.If(Less(slice, slices_), [&] {
        for (const Stager* factor : {&a, &b}) factor->Fetch(part * slices_ + slice);
      });
    };
    // The barrier stands even where there is no slice left. Otherwise the last product would leave
    // the loop, and there the assembler moves each sum into the branch that stores it, and spills.
    const auto stage = [&](const Expr& slice) {
      loops_.If(Less(slice, slices_), [&] {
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
    const Depth slices{.axes = {{Variable("slice"), slices_}},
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

    sums.ForEach([&](int row, int vector, const Expr& sum) {
      WriteResults(split_ ? batch + Bindings{{split_->part, part}} : batch,
                   top + rows[row / height].start + row % height, left + columns[vector].start,
                   sum);
    });
  }

  void WriteResults(const Bindings& outer, const Expr& row, const Expr& column, const Expr& sum) {
    const auto width = static_cast<int>(Walk({product_.column}, sum.lanes()).lanes());
    for (int lane = 0; lane < sum.lanes(); lane += width) {
      const Expr inside = And(IsInside(row, rows_.count(), tiling_.rows()),
                              IsInside(column + lane, product_.columns, tiling_.columns()));
      loops_.If(inside, [&] {
        StoreResults(loops_, split_ ? split_->partial : product_.nest, product_.column.variable,
                     {column + lane, width}, outer + rows_.At(loops_, row).point,
                     Lanes(sum, lane, width));
      });
    }
  }

  LoopBuilder& loops_;
  const GpuProduct& product_;
  const GemmTiling& tiling_;
  int64_t slices_;  // Of each part.
  int64_t depth_end_;
  Walk rows_;
  GemmFactor a_;
  GemmFactor b_;
  std::optional<SplitReduction> split_;
};

}  // namespace

GemmFactor::GemmFactor(Expr its_load, Axes its_side, Axes its_depth)
    : load(std::move(its_load)), side(std::move(its_side)), depth(std::move(its_depth)) {
  const auto is_dense = [&](const Axes& axes) {
    return !axes.empty() && FixedStrideOf(load.arg(0), axes.back().variable) == 1;
  };
  along_depth = is_dense(depth) || !is_dense(side);
  const Axes& along = along_depth ? depth : side;
  lanes = is_dense(along) ? Walk(along, kLanes).lanes() : 1;
}

void LowerGemm(ProgramBuilder& program, const GpuProduct& product, const GemmTiling& tiling) {
  GemmWriter(program, product, tiling).Write();
}

}  // namespace tunesmith
