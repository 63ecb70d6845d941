// Depthwise convolution and pooling. Neighbouring threads have neighbouring channels, and each has
// a few pixels of a line. The window is written out, so that pixels share their loads.

#include <algorithm>
#include <cmath>

#include "compiler/sketches/decisions.h"
#include "compiler/tiles/blocking.h"
#include "compiler/tiles/gpu/costs.h"
#include "compiler/tiles/gpu/threads.h"
#include "support/arithmetic.h"

namespace tunesmith {
namespace {

constexpr int64_t kMaxTaps = 81;
// The assembler starts every load of a thread as early as it can, so all need registers at once.
constexpr double kMaxLoadedWords = 160;

bool IsPackable(const Workload& workload, const Nest& nest, const Expr& load) {
  return PacksAtCompileTime(workload, SourceOf(load)) && !IsGuarded(load) &&
         FindAll(load.arg(0), Op::kLoad).empty() &&
         std::none_of(nest.spatial.begin(), nest.spatial.end() - 1,
                      [&](const Axis& axis) { return DependsOn(load, axis.variable); });
}

class GpuWindowSketch {
 public:
  static constexpr std::string_view kName = "gpu_window";
  static constexpr int kVersion = 1;

  struct Choices {
    int64_t threads;
    int64_t lanes;
    int64_t pixels;
  };

  GpuWindowSketch(const Workload& workload, Nest nest, const GpuModel& gpu)
      : workload_(workload),
        nest_(std::move(nest)),
        gpu_(gpu),
        line_(nest_.spatial.rbegin()[1]),
        width_(*AsInteger(line_.extent)),
        widest_(Walk(nest_.spatial, 4).lanes()),
        points_(PointsIn(nest_.spatial)),
        taps_(PointsIn(nest_.reduced)),
        bytes_(BytesReached(nest_.term, nest_.spatial + nest_.reduced) +
               points_ * SizeOf(nest_.value.dtype())),
        epilogue_(InstructionsFor(nest_.value, nest_.spatial.back(), 1)) {
    for (const Expr& load : FindAll(nest_.term, Op::kLoad)) {
      first_loads_ += taps_;
      further_loads_ += taps_ * UnsharedPart(load);
    }
  }

  Decisions<Choices> Declare() const {
    return {{"threads", &Choices::threads, PowersOfTwo(64, kMaxBlockSize)},
            {"lanes", &Choices::lanes, {1, 2, 4}},
            {"pixels", &Choices::pixels, UpTo(8)}};
  }

  void Legalize(Choices& choices) const {
    choices.lanes = std::min(choices.lanes, widest_);
    choices.pixels = std::min(choices.pixels, width_);
    while (choices.pixels > 1 && Words(choices) > kMaxLoadedWords) --choices.pixels;
    while (choices.lanes > 1 && Words(choices) > kMaxLoadedWords) choices.lanes /= 2;
  }

  double EstimateCycles(const Choices& choices) const {
    const auto outputs = static_cast<double>(choices.lanes * choices.pixels);
    const double covered =
        static_cast<double>(RoundUp(width_, choices.pixels)) / static_cast<double>(width_);
    return LaunchCycles(
        gpu_, {.blocks = std::max(1.0, std::ceil(points_ * covered / outputs /
                                                 static_cast<double>(choices.threads))),
               .threads = choices.threads,
               .registers =
                   std::min(kMaxRegisters, 24 + static_cast<int64_t>(Words(choices) / 2 + outputs)),
               .issue = 30 + 5 * Loads(choices) + outputs * (taps_ + epilogue_),
               .waiting = 1.5 * kMemoryLatency,
               .memory_bytes = bytes_});
  }

  Program Lower(const Choices& choices) const {
    ProgramBuilder program(workload_);
    const Expr term = Rewrite(nest_.term, [&](const Expr& e) {
      const bool packs = e.op() == Op::kLoad && IsPackable(workload_, nest_, e);
      return packs ? PackDensely(program, nest_.reduced + Axes{nest_.spatial.back()}, e) : e;
    });
    const int64_t pixels = choices.pixels;
    const Axis run{Variable("run"), CeilDiv(width_, pixels)};
    Axes axes = nest_.spatial;
    axes.rbegin()[1] = run;
    const Walk tiles(axes, choices.lanes);

    LoopBuilder& loops = program.loops();
    const int64_t threads = choices.threads;
    loops.Launch(
        {CeilDiv(tiles.count(), threads), threads}, [&](const Expr& block, const Expr& thread) {
          const Expr position = loops.Let("position", block * threads + thread);
          loops.If(IsInside(position, tiles.count(), threads), [&] {
            const Walk::Place place = tiles.At(loops, position);
            LowerRun(loops, term, place, Substitute(run.variable * pixels, place.point), pixels);
          });
        });
    return std::move(program).Finish();
  }

 private:
  // Of a pixel's loads, the part that the pixel before it has not made.
  double UnsharedPart(const Expr& load) const {
    const std::optional<int64_t> step = FixedStrideOf(load.arg(0), line_.variable);
    if (step == 0) return 0;
    const Axis& tap = nest_.reduced.back();
    const int64_t spacing = FixedStrideOf(load.arg(0), tap.variable).value_or(0);
    if (!step || spacing <= 0 || *step % spacing != 0) return 1;
    const int64_t new_taps = *step / spacing;
    return std::clamp(static_cast<double>(new_taps) / PointsIn({tap}), 0.0, 1.0);
  }

  double Loads(const Choices& choices) const {
    return first_loads_ + further_loads_ * static_cast<double>(choices.pixels - 1);
  }

  double Words(const Choices& choices) const {
    return Loads(choices) * static_cast<double>(choices.lanes) * SizeOf(nest_.term.dtype()) / 4;
  }

  // The last run of a line moves back to end with it, and leaves out what the one before writes.
  void LowerRun(LoopBuilder& loops, const Expr& term, const Walk::Place& place, const Expr& first,
                int64_t pixels) const {
    const int64_t overlap = RoundUp(width_, pixels) - width_;
    const Expr start = loops.Let("start", Min(first, width_ - pixels));
    const auto pixel = [&](int64_t index) { return Bindings{{line_.variable, start + index}}; };
    Exprs totals(pixels, Identity(nest_.reducer, {term.dtype(), place.piece.lanes}));
    for (int64_t tap = 0; static_cast<double>(tap) < taps_; ++tap) {
      const Bindings within = PointAt(nest_.reduced, tap);
      for (int64_t index = 0; index < pixels; ++index) {
        totals[index] = loops.Let(
            "total", Combine(nest_.reducer, totals[index], place(term, within + pixel(index))));
      }
    }
    for (int64_t index = 0; index < pixels; ++index) {
      loops.If(index < overlap ? Equal(start, first) : Bool(true),
               [&] { StoreResults(loops, nest_, place, pixel(index), totals[index]); });
    }
  }

  Workload workload_;
  Nest nest_;
  GpuModel gpu_;
  Axis line_;
  int64_t width_;
  int64_t widest_;
  double points_;
  double taps_;
  double bytes_;
  double epilogue_;
  double first_loads_ = 0;
  double further_loads_ = 0;
};

}  // namespace

std::unique_ptr<Sketch> FitGpuWindow(const Workload& workload, const Target& target) {
  if (workload.stages.size() != 1 || workload.stages[0].reducer == Reducer::kNone) return nullptr;
  Nest nest = Flatten(workload, workload.stages[0]);
  const int64_t taps = AsInteger(Product(ExtentsOf(nest.reduced))).value_or(0);
  if (taps < 2 || taps > kMaxTaps || nest.spatial.size() < 2 ||
      AsInteger(nest.spatial.rbegin()[1].extent) < 1 || !AsInteger(nest.spatial.back().extent))
    return nullptr;
  const Expr& channel = nest.spatial.back().variable;
  const bool keeps_channels_apart =
      std::ranges::all_of(FindAll(nest.term, Op::kLoad), [&](const Expr& load) {
        return FixedStrideOf(load.arg(0), channel) == 1 || IsPackable(workload, nest, load);
      });
  return keeps_channels_apart ? MakeSketch(GpuWindowSketch(workload, std::move(nest), *target.gpu))
                              : nullptr;
}

}  // namespace tunesmith
