#include "compiler/schedules/winograd_tiling.h"

#include "compiler/schedules/register_tile.h"
#include "compiler/schedules/vector_nest.h"
#include "runtime/kernel.h"
#include "support/arithmetic.h"

namespace tunesmith {
namespace {

constexpr DType kFloat = DType::kF32;
constexpr int64_t kLine = runtime::kAlignment / sizeof(float);
// So many channels of a patch stay in the nearest cache between the two halves of a transform.
constexpr int64_t kChannelsAtOnce = 64;

// An odd number of cache lines, so that rows this far apart do not compete for a few cache sets.
int64_t OddLines(int64_t elements) { return (CeilDiv(elements, kLine) | 1) * kLine; }

class Lowering {
 public:
  Lowering(const DenseConvolution& convolution, const WinogradTiling& tiling)
      : program_(convolution.workload),
        loops_(program_.loops()),
        form_(convolution),
        tiling_(tiling),
        outer_(*tiling.transforms[0]),
        inner_(*tiling.transforms[1]),
        channels_(*AsInteger(form_.channel.extent)),
        filters_(*AsInteger(form_.filter.extent)),
        height_(tiling.patches / tiling.groups),
        taller_(tiling.patches % tiling.groups),
        block_patches_(CeilDiv(tiling.groups, tiling.blocks) *
                       CeilDiv(tiling.patches, tiling.groups)),
        input_row_(channels_ % 256 == 0 ? channels_ + kLine : RoundUp(channels_, tiling.lanes)),
        input_plane_(
            OddLines(input_row_ * (tiling.shares_inputs ? tiling.patches : block_patches_))),
        product_row_(OddLines(tiling.points() * tiling.panel_width)) {
    weights_ = program_.Pack(SourceOf(form_.weights),
                             tiling.panels * tiling.points() * channels_ * tiling.panel_width,
                             [&](LoopBuilder& loops, int source, int packed) {
                               TransformWeights(loops, source, packed);
                             });
    inputs_ = loops_.Scratch(
        kFloat, tiling.points() * input_plane_ * (tiling.shares_inputs ? 1 : tiling.threads));
    halves_ = loops_.Scratch(kFloat, tiling.points() * kChannelsAtOnce * tiling.threads);
    products_ = loops_.Scratch(kFloat, block_patches_ * product_row_ * tiling.threads);
  }

  Program Run() && {
    if (tiling_.shares_inputs) {
      const int64_t tasks = std::min<int64_t>(tiling_.patches, int64_t{4} * tiling_.threads);
      loops_.Parallel(tasks, tiling_.threads, [&](const Expr& task, const Expr& worker) {
        loops_.For("patch", task * tiling_.patches / tasks, (task + 1) * tiling_.patches / tasks,
                   [&](const Expr& patch) { TransformInput(patch, patch * input_row_, worker); });
      });
      loops_.Parallel(tiling_.panels * tiling_.blocks, tiling_.threads,
                      [&](const Expr& task, const Expr& worker) {
                        const Block block = BlockAt(task % tiling_.blocks, worker);
                        Finish(block, block.first_patch * input_row_, task / tiling_.blocks);
                      });
    } else {
      loops_.Parallel(tiling_.blocks, tiling_.threads, [&](const Expr& task, const Expr& worker) {
        const Block block = BlockAt(task, worker);
        const Expr start = worker * tiling_.points() * input_plane_;
        loops_.For("patch", block.first_patch, block.end_patch, [&](const Expr& patch) {
          TransformInput(patch, start + (patch - block.first_patch) * input_row_, worker);
        });
        loops_.For("panel", tiling_.panels,
                   [&](const Expr& panel) { Finish(block, start, panel); });
      });
    }
    return std::move(program_).Finish();
  }

 private:
  struct Block {
    Expr first_group;
    Expr end_group;
    Expr first_patch;
    Expr end_patch;
    Expr products;  // Where its part of that buffer starts.
  };

  Expr FirstPatch(const Expr& group) const { return group * height_ + Min(group, taller_); }

  Block BlockAt(const Expr& index, const Expr& worker) {
    const Expr first = loops_.Let("first_group", index * tiling_.groups / tiling_.blocks);
    const Expr end = loops_.Let("end_group", (index + 1) * tiling_.groups / tiling_.blocks);
    return {first, end, loops_.Let("first_patch", FirstPatch(first)),
            loops_.Let("end_patch", FirstPatch(end)), worker * block_patches_ * product_row_};
  }

  // The first pixel of a patch.
  struct Corner {
    Bindings others;
    std::array<Expr, 2> positions = {0, 0};
  };

  Corner CornerOf(const Expr& patch) {
    const auto slide_of = [&](const Axis& axis) {
      return std::ranges::find_if(
                 form_.slides,
                 [&](const auto& slide) { return Same(slide.position.variable, axis.variable); }) -
             form_.slides.begin();
    };
    Exprs counts;
    for (const Axis& axis : form_.pixels) {
      counts.push_back(
          slide_of(axis) == 2
              ? axis.extent
              : CeilDiv(*AsInteger(axis.extent), tiling_.transforms[slide_of(axis)]->outputs()));
    }
    const Exprs indices = Unravel(patch, counts);
    Corner corner;
    for (size_t index = 0; index < indices.size(); ++index) {
      const Expr at = loops_.Let("at", indices[index]);
      if (const auto slide = slide_of(form_.pixels[index]); slide < 2) {
        corner.positions[slide] = at * tiling_.transforms[slide]->outputs();
      } else {
        corner.others.emplace_back(form_.pixels[index].variable, at);
      }
    }
    return corner;
  }

  Bindings PixelAt(const Corner& corner, const Expr& row, const Expr& column) const {
    return corner.others +
           Bindings{{form_.slides[0].position.variable, corner.positions[0] + row},
                    {form_.slides[1].position.variable, corner.positions[1] + column}};
  }

  // Whether `position` lies within `reach` of a slide's last. The last patch may hang over.
  Expr IsInside(int slide, const Expr& position, const Expr& reach) const {
    const Expr& extent = form_.slides[slide].position.extent;
    return IsInteger(extent % tiling_.transforms[slide]->outputs(), 0)
               ? Bool(true)
               : Less(position, extent + reach);
  }

  void ForVectors(int64_t count, const std::function<void(const Piece&)>& body) {
    ForChunks(loops_, "vector", count, tiling_.lanes,
              [&](const Expr& first, int64_t lanes) { body({first, static_cast<int>(lanes)}); });
  }

  // In float64, so that the packed weights have one rounding. The last panel is filled with zeros.
  void TransformWeights(LoopBuilder& loops, int source, int packed) const {
    const int64_t width = tiling_.panel_width;
    const Expr element = Cast(DType::kF64, Load(source, kFloat, form_.weights.arg(0),
                                                Less(form_.filter.variable, filters_), 0));
    const int64_t vectors = width / tiling_.lanes;
    const int64_t taps = *AsInteger(form_.slides[1].tap.extent);
    loops.ParallelFor(
        "row", tiling_.panels * channels_, int64_t{4} * tiling_.threads, [&](const Expr& row) {
          const Expr panel = row / channels_;
          const Expr channel = row % channels_;
          loops.For("vector", vectors, [&](const Expr& vector) {
            const Piece piece{panel * width + vector * tiling_.lanes, tiling_.lanes};
            std::vector<Exprs> halves(outer_.points());
            for (int64_t tap = 0; tap < taps; ++tap) {
              Exprs column;
              for (size_t above = 0; above < outer_.filter[0].size(); ++above) {
                column.push_back(Vectorize(element, form_.filter.variable, piece,
                                           {{form_.channel.variable, channel},
                                            {form_.slides[0].tap.variable, above},
                                            {form_.slides[1].tap.variable, tap}}));
              }
              column = Transform(loops, outer_.filter, column);
              for (int i = 0; i < outer_.points(); ++i)
                halves[i].push_back(loops.Let("half", column[i]));
            }
            int64_t point = 0;
            for (const Exprs& half : halves) {
              for (const Expr& value : Transform(loops, inner_.filter, half)) {
                loops.Store(
                    packed,
                    Ramp(WeightsAt(panel, point++) + channel * width + vector * tiling_.lanes, 1,
                         tiling_.lanes),
                    Cast(kFloat, value));
              }
            }
          });
        });
  }

  Expr WeightsAt(const Expr& panel, const Expr& point) const {
    return (panel * tiling_.points() + point) * (channels_ * tiling_.panel_width);
  }

  Expr InputAt(const Corner& corner, const Expr& row, const Expr& column,
               const Piece& piece) const {
    Expr guard = IsGuarded(form_.input) ? form_.input.arg(1) : Bool(true);
    Bindings point = PixelAt(corner, row, column);
    for (const int slide : {0, 1}) {
      guard = And(guard, IsInside(slide, form_.slides[slide].position.variable,
                                  form_.slides[slide].tap.extent - 1));
      point.emplace_back(form_.slides[slide].tap.variable, 0);
    }
    return Vectorize(Load(SourceOf(form_.input), kFloat, form_.input.arg(0), guard, 0),
                     form_.channel.variable, piece, point);
  }

  // Down the columns of a patch, then along its rows.
  void TransformInput(const Expr& patch, const Expr& destination, const Expr& worker) {
    const Corner corner = CornerOf(patch);
    const auto some_channels = [&](const Expr& first, int64_t count) {
      const auto half = [&](const Expr& row, const Expr& column, const Piece& piece) {
        return Ramp((worker * tiling_.points() + row * inner_.points() + column) * kChannelsAtOnce +
                        piece.start,
                    1, piece.lanes);
      };
      const auto input = [&](const Expr& row, const Expr& column, const Piece& piece) {
        return InputAt(corner, row, column, {first + piece.start, piece.lanes});
      };
      const bool flat = outer_.points() == 1;
      loops_.For("column", flat ? 0 : inner_.points(), [&](const Expr& column) {
        ForVectors(count, [&](const Piece& piece) {
          const Exprs values =
              Apply(outer_.input, [&](int row) { return input(row, column, piece); });
          for (int row = 0; row < values.size(); ++row)
            loops_.Store(halves_, half(row, column, piece), values[row]);
        });
      });
      loops_.For("row", outer_.points(), [&](const Expr& row) {
        ForVectors(count, [&](const Piece& piece) {
          const Exprs values = Apply(inner_.input, [&](int column) {
            return flat ? input(0, column, piece) : Load(halves_, kFloat, half(row, column, piece));
          });
          for (int column = 0; column < values.size(); ++column) {
            loops_.Store(inputs_,
                         Ramp(destination + (row * inner_.points() + column) * input_plane_ +
                                  first + piece.start,
                              1, piece.lanes),
                         values[column]);
          }
        });
      });
    };
    ForChunks(loops_, "channels", channels_, kChannelsAtOnce, some_channels);
  }

  Exprs Apply(const ToomCook::Matrix& matrix, const std::function<Expr(int)>& value) {
    Exprs values(matrix[0].size());
    for (int index = 0; index < values.size(); ++index) values[index] = value(index);
    return Transform(loops_, matrix, values);
  }

  // `inputs` is where the block's transformed inputs start.
  void Finish(const Block& block, const Expr& inputs, const Expr& panel) {
    loops_.For("point", tiling_.points(), [&](const Expr& point) {
      const auto multiply = [&](int64_t height) {
        return [&, height](const Expr& group) {
          Multiply(block, inputs, panel, point, group, static_cast<int>(height));
        };
      };
      if (taller_ > 0)
        loops_.For("group", block.first_group, Min(block.end_group, taller_),
                   multiply(height_ + 1));
      loops_.For("group", Max(block.first_group, taller_), block.end_group, multiply(height_));
    });
    const int64_t width = tiling_.panel_width;
    const auto transform = [&](int64_t filters) {
      loops_.For("patch", block.first_patch, block.end_patch, [&](const Expr& patch) {
        TransformOutput(patch, block.products + (patch - block.first_patch) * product_row_,
                        panel * width, filters);
      });
    };
    const int64_t whole = filters_ / width;
    loops_.If(
        whole == tiling_.panels || whole == 0 ? Bool(whole > 0) : Less(panel, whole),
        [&] { transform(width); }, [&] { transform(filters_ % width); });
  }

  void Multiply(const Block& block, const Expr& inputs, const Expr& panel, const Expr& point,
                const Expr& group, int height) {
    const int lanes = tiling_.lanes;
    const int64_t width = tiling_.panel_width;
    const Expr row = loops_.Let("row", FirstPatch(group) - block.first_patch);
    const Expr a = loops_.Let("inputs", inputs + point * input_plane_ + row * input_row_);
    const Expr b = loops_.Let("weights", WeightsAt(panel, point));
    // Together, the groups of a block fetch the weights of the next point.
    const int64_t ahead = CeilDiv(width, tiling_.groups / tiling_.blocks);
    const Expr next = loops_.Let(
        "next", b + channels_ * width + (group - block.first_group) * (channels_ * ahead));

    RegisterTile tile(loops_, height, static_cast<int>(width / lanes), {kFloat, lanes});
    const auto steps = [&](const Expr& first, int64_t count) {
      for (int64_t done = 0; tiling_.prefetches && done < count * ahead; done += kLine)
        loops_.Prefetch(weights_, next + first * ahead + done);
      for (int64_t k = 0; k < count; ++k) {
        tile.AddOuterProduct(
            [&](int r) { return Load(inputs_, kFloat, a + r * input_row_ + first + k); },
            [&](int v) {
              return Load(weights_, kFloat, Ramp(b + (first + k) * width + v * lanes, 1, lanes));
            });
      }
    };
    ForChunks(loops_, "k", channels_, tiling_.unroll, steps);
    tile.ForEach([&](int r, int v, const Expr& sum) {
      loops_.Store(
          products_,
          Ramp(block.products + (row + r) * product_row_ + point * width + v * lanes, 1, lanes),
          sum);
    });
  }

  // Down the columns in place, then along the rows and through the epilogue.
  void TransformOutput(const Expr& patch, const Expr& source, const Expr& first_filter,
                       int64_t filters) {
    const Corner corner = CornerOf(patch);
    const Expr start = loops_.Let("products", source);
    const auto at = [&](const Expr& row, const Expr& column, const Piece& piece) {
      return Ramp(start + (row * inner_.points() + column) * tiling_.panel_width + piece.start, 1,
                  piece.lanes);
    };
    loops_.For("column", outer_.points() == 1 ? 0 : inner_.points(), [&](const Expr& column) {
      ForVectors(RoundUp(filters, tiling_.lanes), [&](const Piece& piece) {
        const Exprs values = Apply(outer_.output, [&](int row) {
          return Load(products_, kFloat, at(row, column, piece));
        });
        for (int row = 0; row < values.size(); ++row)
          loops_.Store(products_, at(row, column, piece), values[row]);
      });
    });
    loops_.For("row", outer_.outputs(), [&](const Expr& row) {
      loops_.If(IsInside(0, corner.positions[0] + row, 0), [&] {
        ForVectors(filters, [&](const Piece& piece) {
          const Exprs values = Apply(inner_.output, [&](int column) {
            return Load(products_, kFloat, at(row, column, piece));
          });
          const int64_t always = *AsInteger(form_.slides[1].position.extent) % inner_.outputs();
          for (int column = 0; column < values.size(); ++column) {
            loops_.If(column < always ? Bool(true) : IsInside(1, corner.positions[1] + column, 0),
                      [&] {
                        StoreResults(loops_, form_.nest, form_.filter.variable,
                                     {first_filter + piece.start, piece.lanes},
                                     PixelAt(corner, row, column), values[column]);
                      });
          }
        });
      });
    });
  }

  ProgramBuilder program_;
  LoopBuilder& loops_;
  const DenseConvolution& form_;
  const WinogradTiling& tiling_;
  const ToomCook& outer_;
  const ToomCook& inner_;
  int64_t channels_;
  int64_t filters_;
  int64_t height_;  // Of a group. The first `taller_` have one more patch.
  int64_t taller_;
  int64_t block_patches_;  // At most.
  int64_t input_row_;
  int64_t input_plane_;
  int64_t product_row_;
  // Buffers. Each thread has its own part of those in scratch, but for inputs that are shared.
  int weights_;   // [panel, point, channel, filter]
  int inputs_;    // [point, patch, channel]
  int halves_;    // [point, channel]
  int products_;  // [patch, point, filter]
};

}  // namespace

Program LowerWinograd(const DenseConvolution& convolution, const WinogradTiling& tiling) {
  return Lowering(convolution, tiling).Run();
}

}  // namespace tunesmith
