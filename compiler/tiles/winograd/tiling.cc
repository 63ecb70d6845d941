#include "compiler/tiles/winograd/tiling.h"

#include <bit>

#include "compiler/tiles/panel_product.h"
#include "compiler/tiles/vector_nest.h"
#include "compiler/tiles/winograd/patch.h"
#include "compiler/tiles/winograd/redo.h"
#include "runtime/kernel.h"
#include "support/arithmetic.h"

namespace tunesmith {
namespace {

constexpr int64_t kLine = runtime::kAlignment / sizeof(float);
// So many channels of a patch stay in the nearest cache between the two halves of a transform.
constexpr int64_t kChannelsAtOnce = 64;

// An odd number of cache lines, so that rows this far apart do not compete for a few cache sets.
Expr OddLines(const Expr& elements, int64_t line = kLine) {
  return ((elements + (line - 1)) / line / 2 * 2 + 1) * line;
}

// Where a run counts the patches, the last tile runs on into rows of scratch that nothing reads.
RowTiles TilesFor(const Expr& patches, const WinogradTiling& tiling) {
  if (AsInteger(patches)) return RowTiles::Balanced(tiling.patches, tiling.tiles);
  return RowTiles::Whole(patches, CeilDiv(tiling.patches, tiling.tiles));
}

// Undoes the surplus of whole transforms. Sums wrap around, so an odd factor goes by its inverse,
// and only the even one costs bits.
Expr WithoutSurplus(const Expr& sums, int64_t surplus) {
  if (surplus == 1) return sums;
  const int shift = std::countr_zero(static_cast<uint64_t>(surplus));
  const auto odd = static_cast<uint32_t>(surplus >> shift);
  uint32_t inverse = odd;
  while (inverse * odd != 1) inverse *= 2 - odd * inverse;
  return ShiftRight(sums * static_cast<int32_t>(inverse), shift);
}

class Lowering {
 public:
  Lowering(const DenseConvolution& convolution, const WinogradTiling& tiling)
      : program_(convolution.workload),
        loops_(program_.loops()),
        form_(convolution),
        tiling_(tiling),
        outer_(*tiling.transforms[0]),
        inner_(*tiling.transforms[1]),
        sums_(form_.nest.term.dtype()),
        channels_(form_.groups * form_.channels()),
        filters_(form_.filters()),
        patches_(PatchCount(form_, tiling)),
        tiles_(TilesFor(patches_, tiling)),
        block_tiles_(CeilDiv(tiling.tiles, tiling.blocks)),
        blocks_(AsInteger(patches_) ? tiling.blocks
                                    : (tiles_.count() + (block_tiles_ - 1)) / block_tiles_),
        block_patches_(block_tiles_ * CeilDiv(tiling.patches, tiling.tiles)),
        input_row_(channels_ % 256 == 0 ? channels_ + kLine * tiling.group()
                                        : RoundUp(channels_, tiling.lanes)),
        input_plane_(OddLines(
            input_row_ * (tiling.shares_inputs ? tiles_.FirstRow(tiles_.count()) : block_patches_),
            kLine * tiling.group())),
        product_row_(*AsInteger(OddLines(tiling.points() * tiling.panel_width))),
        weights_(program_, form_, tiling) {
    if (!form_.is_exact()) guard_.emplace(loops_, form_, tiling, weights_);
    inputs_ = loops_.Scratch(tiling.factors, tiling.points() * input_plane_ *
                                                 (tiling.shares_inputs ? 1 : tiling.threads));
    halves_ = loops_.Scratch(tiling.factors, tiling.points() * kChannelsAtOnce * tiling.threads);
    products_ = loops_.Scratch(sums_, block_patches_ * product_row_ * tiling.threads);
  }

  Program Run() && {
    if (tiling_.shares_inputs) {
      const int64_t tasks = std::min(tiling_.patches, tiling_.tasks());
      loops_.Parallel(tasks, tiling_.threads, [&](const Expr& task, const Expr& worker) {
        loops_.For("patch", task * patches_ / tasks, (task + 1) * patches_ / tasks,
                   [&](const Expr& patch) { TransformInput(patch, patch * input_row_, worker); });
      });
      loops_.Parallel(tiling_.panels * blocks_, tiling_.threads,
                      [&](const Expr& task, const Expr& worker) {
                        const Block block = BlockAt(task % blocks_, worker);
                        Finish(block, 0, task / blocks_);
                      });
    } else {
      loops_.Parallel(blocks_, tiling_.threads, [&](const Expr& task, const Expr& worker) {
        const Block block = BlockAt(task, worker);
        const Expr start = loops_.Let(
            "inputs", worker * tiling_.points() * input_plane_ - block.patches.begin * input_row_);
        loops_.For("patch", block.patches.begin, block.patches.end, [&](const Expr& patch) {
          TransformInput(patch, start + patch * input_row_, worker);
        });
        loops_.For("panel", tiling_.panels,
                   [&](const Expr& panel) { Finish(block, start, panel); });
      });
    }
    if (guard_) {
      loops_.If(Less(0, patches_), [&] { guard_->CheckFilters(); });
      RedoDirectly(loops_, form_, tiling_, weights_, *guard_);
    }
    return std::move(program_).Finish();
  }

 private:
  struct Block {
    IndexRange tiles;
    IndexRange patches;
    Expr worker;
    Expr products;  // Where its part of that buffer would have the very first patch.
  };

  Block BlockAt(const Expr& index, const Expr& worker) {
    const IndexRange tiles = ShareOf(loops_, "tile", index, blocks_, tiles_.count());
    const Expr first = loops_.Let("first_patch", tiles_.FirstRow(tiles.begin));
    const Expr end =
        loops_.Let("end_patch", AsInteger(patches_) ? tiles_.FirstRow(tiles.end)
                                                    : Min(tiles_.FirstRow(tiles.end), patches_));
    return {tiles,
            {first, end},
            worker,
            loops_.Let("products", (worker * block_patches_ - first) * product_row_)};
  }

  void TransformInput(const Expr& number, const Expr& destination, const Expr& worker) {
    const Patch patch(loops_, form_, tiling_, number);
    const int64_t each = channels_ / tiling_.bundles;
    loops_.For("bundle", tiling_.bundles, [&](const Expr& bundle) {
      const auto transform = [&](const ErrorGuard::Show& show) {
        ForChunks(loops_, "channels", each, kChannelsAtOnce, [&](const Expr& first, int64_t count) {
          TransformChannels(patch, bundle * each + first, count, destination, worker, show);
        });
      };
      guard_ ? guard_->WatchInputs(number, bundle, transform) : Unwatched(transform);
    });
  }

  static void Unwatched(const ErrorGuard::Transformer& transform) {
    transform([](const Piece&, const Exprs&) {});
  }

  // Down the columns of a patch, then along its rows.
  void TransformChannels(const Patch& patch, const Expr& first, int64_t count,
                         const Expr& destination, const Expr& worker,
                         const ErrorGuard::Show& show) {
    const auto half = [&](const Expr& row, const Expr& column, const Piece& piece) {
      return Ramp((worker * tiling_.points() + row * inner_.points() + column) * kChannelsAtOnce +
                      piece.start,
                  1, piece.lanes);
    };
    // Transforms one column of the inputs, or their only row.
    const auto transform_line = [&](int slide, const Expr& line, const Piece& piece) {
      const Piece channels{first + piece.start, piece.lanes};
      Exprs inputs;
      for (int at = 0; at < tiling_.transforms[slide]->points(); ++at) {
        inputs.push_back(loops_.Let("input", slide == 0 ? patch.InputAt(at, line, channels)
                                                        : patch.InputAt(line, at, channels)));
      }
      show(channels, inputs);
      return Transform(loops_, tiling_.transforms[slide]->input, inputs);
    };
    const bool flat = outer_.points() == 1;
    loops_.For("column", flat ? 0 : inner_.points(), [&](const Expr& column) {
      ForVectors(loops_, count, tiling_.lanes * tiling_.group(), [&](const Piece& piece) {
        const Exprs values = transform_line(0, column, piece);
        for (int row = 0; row < values.size(); ++row)
          loops_.Store(halves_, half(row, column, piece), values[row]);
      });
    });
    loops_.For("row", outer_.points(), [&](const Expr& row) {
      ForVectors(loops_, count, tiling_.lanes * tiling_.group(), [&](const Piece& piece) {
        const Exprs values =
            flat ? transform_line(1, row, piece) : Apply(inner_.input, [&](int column) {
              return Load(halves_, tiling_.factors, half(row, column, piece));
            });
        for (int column = 0; column < values.size(); ++column) {
          const Expr plane = destination + (row * inner_.points() + column) * input_plane_;
          loops_.Store(inputs_, Ramp(plane + first + piece.start, 1, piece.lanes), values[column]);
        }
      });
    });
  }

  Exprs Apply(const ToomCook::Matrix& matrix, const std::function<Expr(int)>& value) {
    Exprs values(matrix[0].size());
    for (int index = 0; index < values.size(); ++index) values[index] = value(index);
    return Transform(loops_, matrix, values);
  }

  // `inputs` is where the block's transformed inputs would have the very first patch.
  void Finish(const Block& block, const Expr& inputs, const Expr& panel) {
    loops_.For("point", tiling_.points(), [&](const Expr& point) {
      weights_.ForRuns(loops_, panel, [&](const PackedFilters::Run& run) {
        Multiply(block, inputs, panel, point, run);
      });
    });
    const int64_t width = tiling_.panel_width;
    const auto transform = [&](int64_t filters) {
      loops_.For("patch", block.patches.begin, block.patches.end,
                 [&](const Expr& patch) { TransformOutput(block, patch, panel, filters); });
    };
    const int64_t whole = filters_ / width;
    loops_.If(
        whole == tiling_.panels || whole == 0 ? Bool(whole > 0) : Less(panel, whole),
        [&] { transform(width); }, [&] { transform(filters_ % width); });
  }

  void Multiply(const Block& block, const Expr& inputs, const Expr& panel, const Expr& point,
                const PackedFilters::Run& run) {
    const Expr first = tiling_.BundleOf(panel) * (channels_ / tiling_.bundles) + run.channel;
    const Axis patch{Variable("patch"), patches_};
    const Slices channels(InGroups({form_.channel}, tiling_.group()));
    const Expr input = Load(inputs_, tiling_.factors,
                            inputs + point * input_plane_ + first + patch.variable * input_row_ +
                                form_.channel.variable);
    const PanelProduct product{
        .kernel = form_.is_exact() ? ShortDots(run.lanes) : FusedMultiplyAdd(sums_, run.lanes),
        .left = InPlace(input, {patch}, channels, {}, tiling_.group()),
        .right = weights_.Transformed(panel, point, run),
        .accumulator = IntoScratch(
            products_, block.products + point * tiling_.panel_width + run.first, product_row_),
        .tiles = tiles_,
        .panels = {run.width, run.width},
        .slices = channels,
        .unroll = tiling_.unroll,
        .prefetching_tiles = tiling_.prefetches ? tiling_.tiles / tiling_.blocks : 0,
        .looks_ahead = tiling_.looks_ahead};
    product.Multiply(loops_, block.tiles, {0, 1});
  }

  // Down the columns in place, then along the rows and through the epilogue.
  void TransformOutput(const Block& block, const Expr& number, const Expr& panel, int64_t filters) {
    const int lanes = tiling_.lanes;
    const Patch patch(loops_, form_, tiling_, number);
    const Expr start = loops_.Let("products", block.products + number * product_row_);
    const auto at = [&](const Expr& row, const Expr& column, const Piece& piece) {
      return Ramp(start + (row * inner_.points() + column) * tiling_.panel_width + piece.start, 1,
                  lanes);
    };
    loops_.For("column", outer_.points() == 1 ? 0 : inner_.points(), [&](const Expr& column) {
      ForVectors(loops_, RoundUp(filters, lanes), lanes, [&](const Piece& piece) {
        const Exprs values = Apply(
            outer_.output, [&](int row) { return Load(products_, sums_, at(row, column, piece)); });
        for (int row = 0; row < values.size(); ++row)
          loops_.Store(products_, at(row, column, piece), values[row]);
      });
    });
    const auto transform_row = [&](const Expr& row, const ErrorGuard::Show& show) {
      ForVectors(loops_, filters, lanes, [&](const Piece& piece) {
        const Exprs sums = Apply(inner_.output, [&](int column) {
          return Load(products_, sums_, at(row, column, piece));
        });
        StoreRow(patch, row, {panel * tiling_.panel_width + piece.start, piece.lanes}, sums, show);
      });
    };
    const auto transform_rows = [&](const ErrorGuard::WatchRow& watch) {
      loops_.For("row", outer_.outputs(), [&](const Expr& row) {
        loops_.If(patch.HasRow(row), [&] { watch(std::bind_front(transform_row, row)); });
      });
    };
    guard_ ? guard_->WatchOutputs(number, panel, block.worker, transform_rows)
           : transform_rows(Unwatched);
  }

  // To the guard, a pixel that hangs over is the row's first again.
  void StoreRow(const Patch& patch, const Expr& row, const Piece& filters, const Exprs& sums,
                const ErrorGuard::Show& show) {
    Exprs shown;
    for (int column = 0; column < sums.size(); ++column) {
      shown.push_back(loops_.Assignable("sums", column == 0 ? sums[0] : shown[0]));
      loops_.If(patch.HasColumn(column), [&] {
        if (column > 0) loops_.Assign(shown.back(), sums[column]);
        patch.Store(
            row, column, filters,
            WithoutSurplus(Lanes(shown.back(), 0, filters.lanes), outer_.surplus * inner_.surplus));
      });
    }
    show({filters.start, tiling_.lanes}, shown);
  }

  ProgramBuilder program_;
  LoopBuilder& loops_;
  const DenseConvolution& form_;
  const WinogradTiling& tiling_;
  const ToomCook& outer_;
  const ToomCook& inner_;
  DType sums_;
  int64_t channels_;  // Of all groups.
  int64_t filters_;
  Expr patches_;
  RowTiles tiles_;
  int64_t block_tiles_;  // At most.
  Expr blocks_;
  int64_t block_patches_;  // At most.
  int64_t input_row_;
  Expr input_plane_;
  int64_t product_row_;
  PackedFilters weights_;
  std::optional<ErrorGuard> guard_;
  // Buffers. Each thread has its own part of those in scratch, but for inputs that are shared.
  int inputs_;    // [point, patch, channel]
  int halves_;    // [point, channel]
  int products_;  // [patch, point, filter]
};

}  // namespace

Exprs PatchGrid(const DenseConvolution& form, const WinogradTiling& tiling) {
  Exprs counts;
  for (const Axis& axis : form.pixels) {
    const int slide = form.SlideAlong(axis);
    const int size = slide == 2 ? 1 : tiling.transforms[slide]->outputs();
    counts.push_back((axis.extent + (size - 1)) / size);
  }
  return counts;
}

Program LowerWinograd(const DenseConvolution& convolution, const WinogradTiling& tiling) {
  return Lowering(convolution, tiling).Run();
}

}  // namespace tunesmith
