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
        inputs_(loops.Scratch(kFloat, tiling.threads * tiling.points() * form.channels())),
        sums_(loops.Scratch(kFloat, tiling.threads * pixels_ * tiling.panel_width)) {}

  void Convolve(const Expr& number, const Expr& panel, const Expr& worker) const {
    const Patch patch(loops_, form_, tiling_, number);
    loops_.For("point", tiling_.points(), [&](const Expr& point) {
      ForVectors(loops_, form_.channels(), tiling_.lanes, [&](const Piece& channels) {
        loops_.Store(inputs_, Ramp(InputsAt(worker, point) + channels.start, 1, channels.lanes),
                     patch.InputAt(point / input_width_, point % input_width_, channels));
      });
    });
    Multiply(panel, worker);
    loops_.For("pixel", pixels_, [&](const Expr& pixel) {
      loops_.If(And(patch.HasRow(pixel / width_), patch.HasColumn(pixel % width_)),
                [&] { Store(patch, pixel, panel, worker); });
    });
  }

 private:
  Expr InputsAt(const Expr& worker, const Expr& point) const {
    return (worker * tiling_.points() + point) * form_.channels();
  }

  Expr SumsAt(const Expr& worker, const Expr& pixel) const {
    return (worker * pixels_ + pixel) * tiling_.panel_width;
  }

  void Multiply(const Expr& panel, const Expr& worker) const {
    const int64_t width = tiling_.panel_width;
    const Axis row{Variable("row"), pixels_ / width_};
    const Axis column{Variable("column"), width_};
    // Along a row of the window, taps and channels lie in one run.
    const Axis& above = form_.slides[0].tap;
    const Axis run{Variable("k"), form_.taps(1) * form_.channels()};
    const Slices window({above, run});
    const Expr point = (row.variable + above.variable) * input_width_ + column.variable;
    const int64_t tiles = CeilDiv(pixels_, CeilDiv(tiling_.patches, tiling_.groups));
    const PanelProduct product{
        .kernel = FusedMultiplyAdd(kFloat, tiling_.lanes),
        .left = InPlace(Load(inputs_, kFloat, InputsAt(worker, point) + run.variable),
                        {row, column}, window),
        .right = filters_.Plain(panel),
        .accumulator = IntoScratch(sums_, SumsAt(worker, 0), width),
        .tiles = RowTiles::Equal(pixels_, CeilDiv(pixels_, tiles)),
        .panels = {width, width},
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
  // Buffers.
  int inputs_;  // [thread, point, channel]
  int sums_;    // [thread, pixel, filter]
};

}  // namespace

void RedoDirectly(LoopBuilder& loops, const DenseConvolution& form, const WinogradTiling& tiling,
                  const PackedFilters& filters, const ErrorGuard& guard) {
  const DirectPatch direct(loops, form, tiling, filters);
  const int64_t count = tiling.panels * tiling.patches;
  const int64_t tasks = std::min(count, tiling.tasks());
  loops.Parallel(tasks, tiling.threads, [&](const Expr& task, const Expr& worker) {
    // Doubts come in runs, so the tasks take turns.
    loops.For("turn", (count - task + (tasks - 1)) / tasks, [&](const Expr& turn) {
      const Expr item = turn * tasks + task;
      loops.If(guard.Doubts(item),
               [&] { direct.Convolve(item % tiling.patches, item / tiling.patches, worker); });
    });
  });
}

}  // namespace tunesmith
