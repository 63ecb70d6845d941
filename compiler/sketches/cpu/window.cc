// Depthwise convolution and pooling: window tiles, whose rows are shared among tasks.

#include "compiler/forms/window.h"

#include <algorithm>
#include <cmath>

#include "compiler/expr/size.h"
#include "compiler/sketches/decisions.h"
#include "compiler/tiles/blocking.h"
#include "compiler/tiles/costs.h"
#include "compiler/tiles/window_tile.h"
#include "support/arithmetic.h"

namespace tunesmith {
namespace {

class WindowSketch {
 public:
  static constexpr std::string_view kName = "window";
  static constexpr int kVersion = 3;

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
        lanes_(LanesOf(target, window_.nest)),
        pixels_(static_cast<int64_t>(PointsIn({window_.pixel}))),
        channels_(*AsInteger(window_.channel.extent)),
        taps_(*AsInteger(window_.tap.extent)),
        epilogue_cycles_(VectorCycles(window_.nest.value, window_.channel, lanes_)) {}

  Decisions<Choices> Declare() const {
    return {{"pixels", &Choices::pixels, {1, 2, 3, 4, 5, 6, 7, 8, 10, 14}},
            {"vectors", &Choices::vectors, {1, 2, 3, 4}},
            {"channels_outer", &Choices::channels_outer, {0, 1}},
            {"tasks", &Choices::tasks, TasksPerThread(target_)}};
  }

  void Legalize(Choices& choices) const {
    choices.vectors = std::min(choices.vectors, CeilDiv(channels_, lanes_));
    const int64_t most = std::min(pixels_, (target_.registers - 2) / choices.vectors);
    if (choices.pixels > most) choices.pixels = std::min<int64_t>(most, 8);
    if (choices.pixels == pixels_ || choices.vectors * lanes_ >= channels_)
      choices.channels_outer = 0;
    if (window_.rows.empty()) choices.tasks = 0;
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
    const bool whole_lines = vectors * lanes_ >= 16;
    double strided =
        choices.channels_outer != 0 ? (whole_lines ? 1.1 : 1.2) : (whole_lines ? 1 : 1.05);
    // All the channels' weights and inputs under a tile may not fit the nearest cache.
    const double held =
        PointsIn(window_.tap_rows) * (2 * taps + pixels) * Real(channels_) * sizeof(float);
    if (choices.channels_outer == 0 && held > 3 * Real(target_.l1_bytes)) strided *= 1.25;
    const double rows = PointsIn(window_.rows);
    return ParallelCycles(target_, rows * tiles * steps * tile * strided,
                          std::min(TaskCount(target_, choices.tasks), static_cast<int64_t>(rows)));
  }

  Program Lower(const Choices& choices) const {
    ProgramBuilder program(workload_);
    const WindowTiles tiles(program, window_,
                            {lanes_, choices.pixels, choices.vectors, choices.channels_outer != 0,
                             target_.isa != Isa::kNeon});
    LoopBuilder& loops = program.loops();
    loops.ParallelFor("row", Product(ExtentsOf(window_.rows)), TaskCount(target_, choices.tasks),
                      [&](const Expr& index) {
                        Bindings row = PointAt(window_.rows, index);
                        for (auto& [axis, at] : row) at = loops.Let("at", at);
                        tiles.Slide(row);
                      });
    return std::move(program).Finish();
  }

 private:
  Workload workload_;
  Target target_;
  SlidingWindow window_;
  int lanes_;
  int64_t pixels_;  // Typically.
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
