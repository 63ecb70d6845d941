// Depthwise convolution and pooling. A tile of neighbouring pixels shares its loads, and the
// borders are separate code, so padding costs neither a copy nor a test in the inner loop.

#include "compiler/forms/window.h"

#include <algorithm>
#include <cmath>

#include "compiler/sketches/decisions.h"
#include "compiler/tiles/costs.h"
#include "compiler/tiles/long_sum.h"
#include "compiler/tiles/vector_nest.h"
#include "support/arithmetic.h"

namespace tunesmith {
namespace {

class WindowSketch {
 public:
  static constexpr std::string_view kName = "window";
  static constexpr int kVersion = 2;

  struct Choices {
    int64_t pixels;
    int64_t vectors;
    int64_t channels_outer;
    int64_t tasks;
  };

  WindowSketch(const Workload& workload, const Target& target, SlidingWindow window)
      : workload_(workload),
        target_(target),
        window_(std::move(window)),
        lanes_(LanesOf(target, window_.term.dtype())),
        pixels_(*AsInteger(window_.pixel.extent)),
        channels_(*AsInteger(window_.channel.extent)),
        taps_(*AsInteger(window_.tap.extent)),
        epilogue_cycles_(VectorCycles(window_.nest.value, window_.channel, lanes_)) {}

  Decisions<Choices> Declare() const {
    return {{"pixels", &Choices::pixels, {1, 2, 3, 4, 5, 6, 7, 8, 10, 14}},
            {"vectors", &Choices::vectors, {1, 2, 3, 4}},
            {"channels_outer", &Choices::channels_outer, {0, 1}},
            {"tasks", &Choices::tasks, {0, 1, 4, 16}}};
  }

  void Legalize(Choices& choices) const {
    choices.vectors = std::min(choices.vectors, CeilDiv(channels_, lanes_));
    const int64_t most = std::min(pixels_, (target_.registers - 2) / choices.vectors);
    if (choices.pixels > most) choices.pixels = std::min<int64_t>(most, 8);
    if (choices.pixels == pixels_ || choices.vectors * lanes_ >= channels_)
      choices.channels_outer = 0;
    if (target_.threads == 1 || window_.rows.empty()) choices.tasks = 0;
  }

  double EstimateCycles(const Choices& choices) const {
    const auto tiles = static_cast<double>(CeilDiv(pixels_, choices.pixels));
    const auto steps = static_cast<double>(CeilDiv(channels_, lanes_ * choices.vectors));
    const double pixels = static_cast<double>(pixels_) / tiles;
    const double vectors = static_cast<double>(CeilDiv(channels_, lanes_)) / steps;
    const auto taps = static_cast<double>(taps_);
    const double totals = pixels * vectors;
    const double loads = vectors * (2 * pixels + 2 * taps);
    const double spills = std::max(0.0, totals + taps + 3 - target_.registers) * taps;
    const double row = std::max({totals * taps / kVectorPipes, loads / 2, kVectorLatency * taps}) +
                       0.1 * loads + spills + 4;
    const double tile = PointsIn(window_.tap_rows) * row + totals * (epilogue_cycles_ + 1) + 8;
    // A tile that takes part of each cache line leaves the rest to be fetched again.
    const double strided = choices.channels_outer != 0 ? 1.2 : (vectors * lanes_ < 16 ? 1.05 : 1);
    const double rows = PointsIn(window_.rows);
    return ParallelCycles(target_, rows * tiles * steps * tile * strided,
                          std::min(TaskCount(target_, choices.tasks), static_cast<int64_t>(rows)));
  }

  Program Lower(const Choices& choices) const {
    ProgramBuilder program(workload_);
    const Expr term =
        window_.weights.defined() ? window_.term * PackWeights(program) : window_.term;
    LoopBuilder& loops = program.loops();
    const Exprs extents = ExtentsOf(window_.rows);
    loops.ParallelFor(
        "row", Product(extents), TaskCount(target_, choices.tasks), [&](const Expr& index) {
          Exprs indices = Unravel(index, extents);
          for (Expr& at : indices) at = loops.Let("at", at);
          const Bindings row = Bind(VariablesOf(window_.rows), indices);
          if (choices.channels_outer != 0) {
            ForChannels(loops, choices.vectors, [&](const std::vector<Piece>& pieces) {
              ForPixels(loops, choices.pixels,
                        [&](const Piece& pixels) { LowerTile(loops, term, row, pixels, pieces); });
            });
          } else {
            ForPixels(loops, choices.pixels, [&](const Piece& pixels) {
              ForChannels(loops, choices.vectors, [&](const std::vector<Piece>& pieces) {
                LowerTile(loops, term, row, pixels, pieces);
              });
            });
          }
        });
    return std::move(program).Finish();
  }

 private:
  // Returns the load from a copy that has the channels innermost.
  Expr PackWeights(ProgramBuilder& program) const {
    const Axes axes = window_.nest.reduced + Axes{window_.channel};
    const Expr position = Ravel(VariablesOf(axes), ExtentsOf(axes));
    const Expr& weights = window_.weights;
    const int buffer = program.Pack(
        SourceOf(weights), *AsInteger(Product(ExtentsOf(axes))),
        [&](LoopBuilder& loops, int source, int packed) {
          loops.For(axes, [&](const Bindings& point) {
            loops.Store(packed, Substitute(position, point),
                        Load(source, weights.dtype(), Substitute(weights.arg(0), point)));
          });
        });
    return Widened(Load(buffer, weights.dtype(), position));
  }

  void ForChannels(LoopBuilder& loops, int64_t vectors,
                   const std::function<void(const std::vector<Piece>&)>& body) const {
    ForChunks(
        loops, "channels", channels_, vectors * lanes_,
        [&](const Expr& first, int64_t count) { body(CutIntoVectors(first, count, lanes_)); });
  }

  // Interior tiles share a loop. The others have fixed positions, so their guards fold away.
  void ForPixels(LoopBuilder& loops, int64_t size,
                 const std::function<void(const Piece&)>& body) const {
    const int64_t first = CeilDiv(window_.interior.min, size);
    const int64_t end = std::max(first, (window_.interior.max + 1) / size);
    const auto fixed_tiles = [&](int64_t from, int64_t to) {
      for (const Piece& tile : CutIntoVectors(from, to - from, static_cast<int>(size))) body(tile);
    };
    fixed_tiles(0, std::min(first * size, pixels_));
    loops.For("tile", first, end,
              [&](const Expr& tile) { body({tile * size, static_cast<int>(size)}); });
    fixed_tiles(end * size, pixels_);
  }

  void LowerTile(LoopBuilder& loops, const Expr& term, const Bindings& row, const Piece& pixels,
                 const std::vector<Piece>& pieces) const {
    const Nest& nest = window_.nest;
    const Expr& channel = window_.channel.variable;
    Exprs totals;
    for (int p = 0; p < pixels.lanes; ++p) {
      for (const Piece& piece : pieces) {
        totals.push_back(
            loops.Assignable("total", Identity(nest.reducer, {term.dtype(), piece.lanes})));
      }
    }
    const auto total = [&](int pixel, size_t vector) {
      return totals[pixel * pieces.size() + vector];
    };
    const auto add_row = [&](const Bindings& tap_row, const Expr&, int64_t) {
      loops.If(Substitute(window_.row_guard, row + tap_row), [&] {
        for (size_t v = 0; v < pieces.size(); ++v) {
          for (int p = 0; p < pixels.lanes; ++p) {
            for (int64_t tap = 0; tap < taps_; ++tap) {
              const Bindings point =
                  row + tap_row +
                  Bindings{{window_.pixel.variable, pixels.start + p}, {window_.tap.variable, tap}};
              if (IsInteger(Substitute(window_.pixel_guard, point), 0)) continue;
              loops.Assign(total(p, v), Combine(nest.reducer, total(p, v),
                                                Vectorize(term, channel, pieces[v], point)));
            }
          }
        }
      });
    };
    ReduceInBlocks(loops, nest.reducer, {nest.reduced, taps_}, totals, add_row);
    for (int p = 0; p < pixels.lanes; ++p) {
      for (size_t v = 0; v < pieces.size(); ++v) {
        StoreResults(loops, nest, channel, pieces[v],
                     row + Bindings{{window_.pixel.variable, pixels.start + p}}, total(p, v));
      }
    }
  }

  Workload workload_;
  Target target_;
  SlidingWindow window_;
  int lanes_;
  int64_t pixels_;
  int64_t channels_;
  int64_t taps_;
  double epilogue_cycles_;
};

}  // namespace

std::unique_ptr<Sketch> FitWindow(const Workload& workload, const Target& target) {
  std::optional<SlidingWindow> window = MatchWindow(workload);
  return window ? MakeSketch(WindowSketch(workload, target, std::move(*window))) : nullptr;
}

}  // namespace tunesmith
