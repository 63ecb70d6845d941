// A window that slides over channels-last data and keeps the channels apart: depthwise convolution
// and pooling. A tile of neighbouring pixels shares its loads, and the borders are separate code,
// so padding costs neither a copy nor a test in the inner loop.

#include <algorithm>
#include <cmath>

#include "compiler/sketches/sketch.h"
#include "compiler/tiles/costs.h"
#include "compiler/tiles/long_sum.h"
#include "compiler/tiles/vector_nest.h"
#include "support/arithmetic.h"

namespace tunesmith {
namespace {

enum : uint8_t { kPixels, kVectors, kChannelsOuter, kTasks };

// Bounds on the code that is unrolled.
constexpr int64_t kMaxTapsInRow = 31;
constexpr int64_t kMaxBorderPixels = 32;

struct SlidingWindow {
  Nest nest;
  Axes rows;  // The spatial axes outside the next two.
  Axis pixel;
  Axis channel;
  Axes tap_rows;  // The reduced axes outside the next.
  Axis tap;

  Expr term;          // Without guards. Where one fails, the term leaves the total as it is.
  Expr row_guard;     // What must hold for a row of taps,
  Expr pixel_guard;   // and for one tap of one pixel.
  Expr weights;       // A load that is the same for every pixel, if there is one.
  Interval interior;  // The pixels whose taps are all in bounds.
};

bool DependsOnAny(const Expr& e, const Axes& axes) {
  return std::ranges::any_of(axes, [&](const Axis& axis) { return DependsOn(e, axis.variable); });
}

// Splits the term into one input and, in a sum, weights. Returns the input.
Expr SplitTerm(SlidingWindow& window) {
  const Expr& term = window.nest.term;
  if (window.nest.reducer != Reducer::kSum || term.op() != Op::kMul) return term;
  window.weights = Unwidened(term.arg(1));
  const bool are_weights = window.weights.op() == Op::kLoad && !IsGuarded(window.weights) &&
                           !DependsOnAny(window.weights, window.rows + Axes{window.pixel});
  return are_weights ? term.arg(0) : term;
}

bool SplitGuard(SlidingWindow& window, const Expr& input) {
  window.row_guard = window.pixel_guard = Bool(true);
  if (!IsGuarded(input)) return true;
  if (!Same(input.arg(2), Identity(window.nest.reducer, input.type()))) return false;
  for (const Expr& condition : Conjuncts(input.arg(1))) {
    const bool in_row = DependsOnAny(condition, {window.pixel, window.tap});
    if (DependsOn(condition, window.channel.variable) ||
        (in_row && DependsOnAny(condition, window.rows + window.tap_rows))) {
      return false;
    }
    Expr& guard = in_row ? window.pixel_guard : window.row_guard;
    guard = And(guard, condition);
  }
  return true;
}

bool FindInterior(SlidingWindow& window) {
  const int64_t pixels = *AsInteger(window.pixel.extent);
  const auto is_interior = [&](int64_t pixel) {
    return std::ranges::all_of(Exprs{0, window.tap.extent - 1}, [&](const Expr& tap) {
      return IsInteger(Substitute(window.pixel_guard,
                                  {{window.pixel.variable, pixel}, {window.tap.variable, tap}}),
                       1);
    });
  };
  Interval& interior = window.interior = {0, pixels - 1};
  const auto border = [&] { return pixels - (interior.max + 1 - interior.min); };
  while (border() < std::min(pixels, kMaxBorderPixels + 1) && !is_interior(interior.min))
    ++interior.min;
  while (border() < std::min(pixels, kMaxBorderPixels + 1) && !is_interior(interior.max))
    --interior.max;
  return border() <= kMaxBorderPixels;
}

std::optional<SlidingWindow> MatchWindow(const Workload& workload) {
  if (workload.stages.size() != 1 || !workload.sizes.empty()) return std::nullopt;
  const Nest nest = Flatten(workload, workload.stages[0]);
  if (nest.spatial.size() < 2 || nest.reduced.empty() || PointsIn(nest.reduced) == 0)
    return std::nullopt;
  SlidingWindow window{.nest = nest,
                       .rows = {nest.spatial.begin(), nest.spatial.end() - 2},
                       .pixel = nest.spatial.rbegin()[1],
                       .channel = nest.spatial.back(),
                       .tap_rows = {nest.reduced.begin(), nest.reduced.end() - 1},
                       .tap = nest.reduced.back()};
  const Expr input = Unwidened(SplitTerm(window));
  if (input.op() != Op::kLoad || FixedStrideOf(input.arg(0), window.channel.variable) != 1 ||
      AsInteger(window.tap.extent) > kMaxTapsInRow || PointsIn(nest.reduced) > 4096 ||
      !SplitGuard(window, input) || !FindInterior(window)) {
    return std::nullopt;
  }
  window.term = Widened(Load(SourceOf(input), input.dtype(), input.arg(0)));
  return window;
}

class WindowSketch final : public Sketch {
 public:
  WindowSketch(const Workload& workload, const Target& target, SlidingWindow window)
      : workload_(workload),
        target_(target),
        window_(std::move(window)),
        lanes_(LanesOf(target, window_.term.dtype())),
        pixels_(*AsInteger(window_.pixel.extent)),
        channels_(*AsInteger(window_.channel.extent)),
        taps_(*AsInteger(window_.tap.extent)),
        epilogue_cycles_(VectorCycles(window_.nest.value, window_.channel, lanes_)) {}

  std::string_view name() const override { return "window"; }
  int version() const override { return 2; }

  std::vector<Decision> Decisions() const override {
    return {{"pixels", {1, 2, 3, 4, 5, 6, 7, 8, 10, 14}},
            {"vectors", {1, 2, 3, 4}},
            {"channels_outer", {0, 1}},
            {"tasks", {0, 1, 4, 16}}};
  }

  void Legalize(Choices& choices) const override {
    choices[kVectors] = std::min(choices[kVectors], CeilDiv(channels_, lanes_));
    const int64_t most = std::min(pixels_, (target_.registers - 2) / choices[kVectors]);
    if (choices[kPixels] > most) choices[kPixels] = std::min<int64_t>(most, 8);
    if (choices[kPixels] == pixels_ || choices[kVectors] * lanes_ >= channels_)
      choices[kChannelsOuter] = 0;
    if (target_.threads == 1 || window_.rows.empty()) choices[kTasks] = 0;
  }

  double EstimateCycles(const Choices& choices) const override {
    const auto tiles = static_cast<double>(CeilDiv(pixels_, choices[kPixels]));
    const auto steps = static_cast<double>(CeilDiv(channels_, lanes_ * choices[kVectors]));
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
    const double strided = choices[kChannelsOuter] != 0 ? 1.2 : (vectors * lanes_ < 16 ? 1.05 : 1);
    const double rows = PointsIn(window_.rows);
    return ParallelCycles(
        target_, rows * tiles * steps * tile * strided,
        std::min(TaskCount(target_, choices[kTasks]), static_cast<int64_t>(rows)));
  }

  Program Lower(const Choices& choices) const override {
    ProgramBuilder program(workload_);
    const Expr term =
        window_.weights.defined() ? window_.term * PackWeights(program) : window_.term;
    LoopBuilder& loops = program.loops();
    const Exprs extents = ExtentsOf(window_.rows);
    loops.ParallelFor(
        "row", Product(extents), TaskCount(target_, choices[kTasks]), [&](const Expr& index) {
          Exprs indices = Unravel(index, extents);
          for (Expr& at : indices) at = loops.Let("at", at);
          const Bindings row = Bind(VariablesOf(window_.rows), indices);
          if (choices[kChannelsOuter] != 0) {
            ForChannels(loops, choices[kVectors], [&](const std::vector<Piece>& pieces) {
              ForPixels(loops, choices[kPixels],
                        [&](const Piece& pixels) { LowerTile(loops, term, row, pixels, pieces); });
            });
          } else {
            ForPixels(loops, choices[kPixels], [&](const Piece& pixels) {
              ForChannels(loops, choices[kVectors], [&](const std::vector<Piece>& pieces) {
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
  return window ? std::make_unique<WindowSketch>(workload, target, std::move(*window)) : nullptr;
}

}  // namespace tunesmith
