#include "compiler/tiles/winograd/redo.h"

#include "compiler/tiles/register_tile.h"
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
        tiles_(CeilDiv(pixels_, CeilDiv(tiling.patches, tiling.groups))),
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
    loops_.For("tile", tiles_, [&](const Expr& tile) { Multiply(tile, panel, worker); });
    loops_.For("pixel", pixels_, [&](const Expr& pixel) {
      loops_.If(And(patch.HasRow(pixel / width_), patch.HasColumn(pixel % width_)),
                [&] { Store(patch, pixel, panel, worker); });
    });
  }

 private:
  Expr InputsAt(const Expr& worker, const Expr& point) const {
    return (worker * tiling_.points() + point) * form_.channels();
  }

  Expr SumsAt(const Expr& worker, const Expr& pixel, const Piece& piece) const {
    return Ramp((worker * pixels_ + pixel) * tiling_.panel_width + piece.start, 1, piece.lanes);
  }

  // The last tile is filled up by repeating the last pixel.
  void Multiply(const Expr& index, const Expr& panel, const Expr& worker) const {
    const int lanes = tiling_.lanes;
    const auto height = static_cast<int>(CeilDiv(pixels_, tiles_));
    Exprs pixels;
    Exprs windows;
    for (int row = 0; row < height; ++row) {
      const Expr pixel = loops_.Let("pixel", Min(index * height + row, pixels_ - 1));
      pixels.push_back(pixel);
      windows.push_back(
          loops_.Let("window", InputsAt(worker, pixel / width_ * input_width_ + pixel % width_)));
    }
    // Along a row of the window, taps and channels lie in one run.
    const Axes depth = {form_.slides[0].tap, {Variable("k"), form_.taps(1) * form_.channels()}};
    RegisterTile tile(loops_, height, static_cast<int>(tiling_.vectors()), {kFloat, lanes});
    tile.Sum({depth}, [&](const Bindings& outer, const Expr& k, int64_t) {
      const Expr above = Substitute(depth[0].variable, outer);
      const Expr a = above * (input_width_ * form_.channels()) + k;
      const Expr b = filters_.PlainAt(panel, above * form_.taps(1)) + k * tiling_.panel_width;
      tile.AddOuterProduct([&](int row) { return Load(inputs_, kFloat, windows[row] + a); },
                           [&](int vector) {
                             return Load(filters_.buffer(), kFloat,
                                         Ramp(b + vector * lanes, 1, lanes));
                           });
    });
    tile.ForEach([&](int row, int vector, const Expr& sum) {
      loops_.Store(sums_, SumsAt(worker, pixels[row], {vector * lanes, lanes}), sum);
    });
  }

  void Store(const Patch& patch, const Expr& pixel, const Expr& panel, const Expr& worker) const {
    const int lanes = tiling_.lanes;
    const Expr first = panel * tiling_.panel_width;
    const auto store = [&](const Piece& piece) {
      patch.Store(pixel / width_, pixel % width_, {first + piece.start, piece.lanes},
                  Load(sums_, kFloat, SumsAt(worker, pixel, piece)));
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
  int64_t tiles_;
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
    loops.For("item", task * count / tasks, (task + 1) * count / tasks, [&](const Expr& item) {
      loops.If(guard.Doubts(item),
               [&] { direct.Convolve(item % tiling.patches, item / tiling.patches, worker); });
    });
  });
}

}  // namespace tunesmith
