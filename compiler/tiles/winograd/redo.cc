#include "compiler/tiles/winograd/redo.h"

#include "compiler/tiles/panel_product.h"
#include "compiler/tiles/vector_nest.h"
#include "compiler/tiles/winograd/patch.h"
#include "support/arithmetic.h"

namespace tunesmith {
namespace {

constexpr DType kFloat = DType::kF32;

// One patch for one panel. It seldom runs, so it is written for little code: one register tile, and
// one epilogue.
class DirectPatch {
 public:
  DirectPatch(LoopBuilder& loops, const DenseConvolution& form, const WinogradTiling& tiling,
              const PackedFilters& filters)
      : loops_(loops),
        form_(form),
        tiling_(tiling),
        filters_(filters),
        input_width_(tiling.transforms[1]->points()),
        width_(tiling.transforms[1]->outputs()),
        pixels_(tiling.transforms[0]->outputs() * width_),
        channels_(form.groups / tiling.bundles * form.channels()),
        inputs_(loops.Scratch(kFloat, tiling.threads * tiling.points() * channels_)),
        sums_(loops.Scratch(kFloat, tiling.threads * pixels_ * tiling.panel_width)) {}

  void Convolve(const Expr& number, const Expr& panel, const Expr& worker) const {
    const Patch patch(loops_, form_, tiling_, number);
    loops_.For("point", tiling_.points(), [&](const Expr& point) {
      ForVectors(loops_, channels_, tiling_.lanes, [&](const Piece& channels) {
        const Piece source{tiling_.BundleOf(panel) * channels_ + channels.start, channels.lanes};
        loops_.Store(inputs_, Ramp(InputsAt(worker, point) + channels.start, 1, channels.lanes),
                     patch.InputAt(point / input_width_, point % input_width_, source));
      });
    });
    filters_.ForRuns(loops_, panel,
                     [&](const PackedFilters::Run& run) { Multiply(panel, worker, run); });
    loops_.For("pixel", pixels_, [&](const Expr& pixel) {
      loops_.If(And(patch.HasRow(pixel / width_), patch.HasColumn(pixel % width_)),
                [&] { Store(patch, pixel, panel, worker); });
    });
  }

 private:
  Expr InputsAt(const Expr& worker, const Expr& point) const {
    return (worker * tiling_.points() + point) * channels_;
  }

  Expr SumsAt(const Expr& worker, const Expr& pixel) const {
    return (worker * pixels_ + pixel) * tiling_.panel_width;
  }

  void Multiply(const Expr& panel, const Expr& worker, const PackedFilters::Run& run) const {
    const Axis row{Variable("row"), pixels_ / width_};
    const Axis column{Variable("column"), width_};
    const auto& [outer, inner] = form_.slides;
    const Slices window({outer.tap, inner.tap, form_.channel});
    const Expr point = (row.variable * outer.stride + outer.tap.variable) * input_width_ +
                       column.variable * inner.stride + inner.tap.variable;
    const int64_t tiles = CeilDiv(pixels_, CeilDiv(tiling_.patches, tiling_.tiles));
    const PanelProduct product{
        .kernel = FusedMultiplyAdd(kFloat, run.lanes),
        .left = InPlace(
            Load(inputs_, kFloat, InputsAt(worker, point) + run.channel + form_.channel.variable),
            {row, column}, window),
        .right = filters_.Plain(panel, run),
        .accumulator = IntoScratch(sums_, SumsAt(worker, 0) + run.first, tiling_.panel_width),
        .tiles = RowTiles::Equal(pixels_, CeilDiv(pixels_, tiles)),
        .panels = {run.width, run.width},
        .slices = window};
    product.Multiply(loops_);
  }

  void Store(const Patch& patch, const Expr& pixel, const Expr& panel, const Expr& worker) const {
    const int lanes = tiling_.lanes;
    const Expr first = panel * tiling_.panel_width;
    const auto store = [&](const Piece& piece) {
      patch.Store(pixel / width_, pixel % width_, {first + piece.start, piece.lanes},
                  Load(sums_, kFloat, Ramp(SumsAt(worker, pixel) + piece.start, 1, piece.lanes)));
    };
    const Expr whole = Min(form_.filters() - first, tiling_.panel_width) / lanes;
    loops_.For("vector", whole, [&](const Expr& vector) { store({vector * lanes, lanes}); });
    if (const auto rest = static_cast<int>(form_.filters() % lanes); rest > 0)
      loops_.If(Equal(panel, tiling_.panels - 1), [&] { store({whole * lanes, rest}); });
  }

  LoopBuilder& loops_;
  const DenseConvolution& form_;
  const WinogradTiling& tiling_;
  const PackedFilters& filters_;
  int64_t input_width_;
  int64_t width_;
  int64_t pixels_;
  int64_t channels_;  // Of a bundle.
  // Buffers.
  int inputs_;  // [thread, point, channel]
  int sums_;    // [thread, pixel, filter]
};

}  // namespace

void RedoDirectly(LoopBuilder& loops, const DenseConvolution& form, const WinogradTiling& tiling,
                  const PackedFilters& filters, const ErrorGuard& guard) {
  const DirectPatch direct(loops, form, tiling, filters);
  const Expr patches = PatchCount(form, tiling);
  const Expr count = tiling.panels * patches;
  const int64_t tasks = std::min(tiling.panels * tiling.patches, tiling.tasks());
  loops.Parallel(tasks, tiling.threads, [&](const Expr& task, const Expr& worker) {
    // Doubts come in runs, so the tasks take turns.
    loops.For("turn", (count - task + (tasks - 1)) / tasks, [&](const Expr& turn) {
      const Expr item = turn * tasks + task;
      loops.If(guard.Doubts(item),
               [&] { direct.Convolve(item % patches, item / patches, worker); });
    });
  });
}

}  // namespace tunesmith
