// The sketch for convolutions by Winograd's method: its decisions and its estimate.
// tiles/winograd/ writes the loops.

#include <algorithm>
#include <climits>
#include <cmath>
#include <map>
#include <numeric>

#include "compiler/sketches/decisions.h"
#include "compiler/tiles/costs.h"
#include "compiler/tiles/register_tile.h"
#include "compiler/tiles/winograd/tiling.h"
#include "support/arithmetic.h"

namespace tunesmith {
namespace {

// With fewer channels or filters, the transforms cost more than they save.
constexpr int64_t kLeastChannels = 8;
constexpr int64_t kNarrowestVector = 4;
// On the product of the two axes' error growth and the root of the channels. At this, the error on
// random data is a quarter of what a kernel is allowed.
constexpr double kMaxErrorGrowth = 640;

// The transforms that one slide can use. A size is the number of outputs.
struct Transforms {
  Transforms(const DenseConvolution::Slide& slide, bool whole)
      : positions(static_cast<int64_t>(PointsIn({slide.position}))) {
    const auto taps =
        static_cast<int>(std::min<int64_t>(*AsInteger(slide.tap.extent), INT_MAX / 2));
    const int64_t most =
        std::min<int64_t>(RangeOf(slide.position.extent).max, ToomCook::kMaxPoints);
    for (int outputs = 1; outputs <= most; ++outputs) {
      const auto transform = ToomCook::For(outputs, taps, static_cast<int>(slide.stride), whole);
      if (!transform) continue;
      sizes.push_back(outputs);
      growth[outputs] = transform->ErrorGrowth();
      by_size.emplace(outputs, *transform);
    }
  }

  int64_t positions;  // Typically.
  std::vector<int64_t> sizes;
  std::map<int64_t, ToomCook> by_size;
  std::map<int64_t, double> growth;
};

class WinogradSketch {
 public:
  static constexpr std::string_view kName = "winograd";
  static constexpr int kVersion = 5;

  struct Choices {
    int64_t patch_height;
    int64_t patch_width;
    int64_t rows;  // A register tile has so many patches, by so many vectors of filters.
    int64_t vectors;
    int64_t block;  // In register tiles.
    int64_t share_inputs;
    int64_t unroll;
    int64_t prefetch;
    int64_t look_ahead;
  };

  WinogradSketch(DenseConvolution convolution, const Target& target)
      : form_(std::move(convolution)),
        target_(target),
        outer_(form_.slides[0], form_.is_exact()),
        inner_(form_.slides[1], form_.is_exact()),
        images_(static_cast<int64_t>(PointsIn(form_.pixels)) /
                (outer_.positions * inner_.positions)),
        channels_(form_.channels()),
        steps_(channels_ / kernel_.group),
        vectors_(CeilDiv(form_.filters(), target.lanes)),
        epilogue_cycles_(VectorCycles(form_.nest.value, form_.filter, target.lanes)) {}

  bool Fits() const {
    if (form_.is_exact() && (form_.groups > 1 || channels_ % 2 != 0 || target_.isa == Isa::kNeon))
      return false;
    return !outer_.sizes.empty() && !inner_.sizes.empty() &&
           IsAccurate(outer_.sizes[0], inner_.sizes[0]) &&
           std::min(form_.groups * channels_, form_.filters()) >= kLeastChannels &&
           (form_.groups == 1 ||
            (form_.group_filters() % kNarrowestVector == 0 && channels_ > 2 && BundlesFor(1) > 0));
  }

  Decisions<Choices> Declare() const {
    return {{"patch_height", &Choices::patch_height, outer_.sizes, true},
            {"patch_width", &Choices::patch_width, inner_.sizes, true},
            {"rows", &Choices::rows, UpTo(RegisterTile::kMaxRows)},
            {"vectors", &Choices::vectors, UpTo(std::min<int64_t>(6, vectors_)), true},
            {"block", &Choices::block, {1, 2, 3, 4, 5, 6, 8, 10, 12, 16, 24, 36}},
            {"share_inputs", &Choices::share_inputs, {0, 1}},
            {"unroll", &Choices::unroll, {1, 2, 4}},
            {"prefetch", &Choices::prefetch, {0, 1}},
            {"look_ahead", &Choices::look_ahead, {0, 1}}};
  }

  void Legalize(Choices& c) const {
    while (!IsAccurate(c.patch_height, c.patch_width)) {
      const bool lower = c.patch_width == inner_.sizes[0] ||
                         (c.patch_height > c.patch_width && c.patch_height > outer_.sizes[0]);
      --(lower ? c.patch_height : c.patch_width);
    }
    while (BundlesFor(c.vectors) == 0) --c.vectors;
    while (c.rows > 1 &&
           !RegisterTile::Fits(kernel_, c.rows, RunVectors(c.vectors), target_.registers))
      --c.rows;
    if (form_.groups > 1) c.prefetch = 0;
    const WinogradTiling tiling = TilingFor(c);
    c.rows = CeilDiv(tiling.patches, tiling.tiles);
    if (tiling.tiles <= 6) c.block = CeilDiv(tiling.tiles, tiling.blocks);
    if (target_.threads == 1 || tiling.panels == 1) c.share_inputs = 0;
  }

  double EstimateCycles(const Choices& choices) const {
    const WinogradTiling tiling = TilingFor(choices);
    const double inputs = InputCycles(tiling);
    const double rest = ProductCycles(tiling) + OutputCycles(tiling);
    if (!tiling.shares_inputs) return ParallelCycles(target_, inputs + rest, tiling.blocks);
    // Every thread fetches all the transformed inputs, most of them from other cores.
    const double exchange = Real(tiling.patches * tiling.points() * form_.groups * steps_) *
                            sizeof(float) * kCrossCoreCyclesPerByte;
    return ParallelCycles(target_, inputs, TaskCount(target_, 4)) + exchange +
           ParallelCycles(target_, rest, tiling.blocks * tiling.panels);
  }

  Program Lower(const Choices& choices) const { return LowerWinograd(form_, TilingFor(choices)); }

  double ArithmeticShare(const Choices& choices) const {
    const WinogradTiling tiling = TilingFor(choices);
    return Real(tiling.points()) / Real(choices.patch_height * choices.patch_width) /
           PointsIn({form_.slides[0].tap, form_.slides[1].tap});
  }

 private:
  double ErrorGrowth(int64_t height, int64_t width) const {
    // The transforms' own rounding counts for as much as that of a few channels.
    return outer_.growth.at(height) * inner_.growth.at(width) * std::sqrt(Real(channels_ + 32));
  }

  bool IsAccurate(int64_t height, int64_t width) const {
    return form_.is_exact() ? NeverOverflows(outer_.by_size.at(height), inner_.by_size.at(width))
                            : ErrorGrowth(height, width) <= kMaxErrorGrowth;
  }

  // Whether any bytes give factors that fit 16 bits, and sums that keep all their bits.
  bool NeverOverflows(const ToomCook& outer, const ToomCook& inner) const {
    const int64_t bound = form_.workload.operands[SourceOf(form_.weights)].bound;
    const double weight = bound != 0 ? Real(bound) : -INT8_MIN;
    const int64_t surplus = outer.surplus * inner.surplus;
    return UINT8_MAX * GainOf(outer.input) * GainOf(inner.input) <= INT16_MAX &&
           weight * GainOf(outer.filter) * GainOf(inner.filter) <= INT16_MAX &&
           UINT8_MAX * weight * PointsIn(form_.nest.reduced) * Real(surplus & -surplus) <=
               INT32_MAX;
  }

  MicroKernel KernelFor() const {
    if (!form_.is_exact()) return FusedMultiplyAdd(DType::kF32, target_.lanes);
    MicroKernel kernel = ShortDots(target_.lanes);
    kernel.unpacking = 0;
    if ((target_.features & kByteDots) != 0) kernel.instructions = 1;
    return kernel;
  }

  // Zero if panels of so many vectors do not end with the last group.
  int64_t BundlesFor(int64_t vectors) const {
    if (form_.groups == 1) return 1;
    const int64_t filters = std::lcm(vectors * target_.lanes, form_.group_filters());
    return form_.filters() % filters == 0 ? form_.filters() / filters : 0;
  }

  // Of a register tile, which stays within one group.
  int64_t RunWidth(int64_t vectors) const {
    const int64_t width = vectors * target_.lanes;
    return form_.groups == 1 ? width : std::gcd(width, form_.group_filters());
  }
  int64_t RunVectors(int64_t vectors) const {
    return RunWidth(vectors) / std::gcd<int64_t>(RunWidth(vectors), target_.lanes);
  }

  WinogradTiling TilingFor(const Choices& c) const {
    const int64_t patches = images_ * CeilDiv(outer_.positions, c.patch_height) *
                            CeilDiv(inner_.positions, c.patch_width);
    const int64_t tiles = CeilDiv(patches, c.rows);
    return {.transforms = {&outer_.by_size.at(c.patch_height), &inner_.by_size.at(c.patch_width)},
            .factors = form_.is_exact() ? DType::kI16 : DType::kF32,
            .lanes = target_.lanes,
            .threads = target_.threads,
            .patches = patches,
            .tiles = tiles,
            .blocks = CeilDiv(tiles, c.block),
            .panel_width = c.vectors * target_.lanes,
            .panels = CeilDiv(vectors_, c.vectors),
            .bundles = BundlesFor(c.vectors),
            .shares_inputs = c.share_inputs != 0,
            .unroll = c.unroll,
            .prefetches = c.prefetch != 0,
            .looks_ahead = c.look_ahead != 0,
            .error_growth = ErrorGrowth(c.patch_height, c.patch_width)};
  }

  // Of the transformed inputs and the products of one block.
  double Footprint(const WinogradTiling& tiling) const {
    return Real(tiling.patches) / Real(tiling.blocks) *
           Real(tiling.points() * (form_.groups * steps_ + tiling.panel_width)) * sizeof(float);
  }

  double VectorTraffic(double footprint) const {
    return Real(target_.lanes) * sizeof(float) * CyclesPerByte(target_, footprint);
  }

  double InputCycles(const WinogradTiling& tiling) const {
    const double footprint =
        Footprint(tiling) * (tiling.shares_inputs ? Real(tiling.blocks * target_.threads) : 1);
    return Real(tiling.patches * tiling.points() * CeilDiv(form_.groups * steps_, target_.lanes)) *
           (4 + 2 * Real(tiling.bundles - 1) / Real(vectors_) + VectorTraffic(footprint));
  }

  double OutputCycles(const WinogradTiling& tiling) const {
    const double outputs = tiling.transforms[0]->outputs() * tiling.transforms[1]->outputs();
    return Real(tiling.patches * vectors_) *
           (Real(tiling.points()) * (2 + VectorTraffic(Footprint(tiling))) +
            outputs * (1 + epilogue_cycles_));
  }

  double ProductCycles(const WinogradTiling& tiling) const {
    const double rows = Real(tiling.patches) / Real(tiling.tiles);
    const double vectors = Real(RunVectors(tiling.vectors()));
    const int64_t runs = tiling.panel_width / RunWidth(tiling.vectors());
    const bool wants_look_ahead =
        target_.isa == Isa::kAvx512 &&
        CyclesPerByte(target_, Real(steps_ * tiling.panel_width) * sizeof(float)) > 0;
    const double step = RegisterTile::StepCycles(kernel_, rows, vectors) +
                        0.4 / Real(tiling.unroll) +
                        (tiling.looks_ahead == wants_look_ahead ? 0 : 0.1);
    const double arithmetic = Real(tiling.tiles * tiling.panels * runs * tiling.points()) *
                              (Real(steps_) * step + 16 + 2 * rows * vectors);
    const double weights = Real(tiling.panels * tiling.transforms[0]->filters() *
                                tiling.transforms[1]->filters() * steps_ * tiling.panel_width) *
                           sizeof(float);
    const double inputs =
        Real(tiling.panels * runs * tiling.points() * steps_ * tiling.patches) * sizeof(float);
    // The share of the weights that each further block misses in the cache.
    const double fullness = (weights + Footprint(tiling)) / Real(target_.l2_bytes);
    const double missed = std::clamp(2.5 * (fullness - 0.75), 0.05, 1.0);
    const double fetch =
        weights * kMemoryCyclesPerByte * (1 + 0.7 * missed * Real(tiling.blocks - 1)) +
        inputs * CyclesPerByte(target_, Footprint(tiling));
    return std::max(arithmetic, fetch) +
           (tiling.prefetches ? 0.3 : 0.8) * std::min(arithmetic, fetch);
  }

  DenseConvolution form_;
  Target target_;
  MicroKernel kernel_ = KernelFor();
  Transforms outer_;
  Transforms inner_;
  int64_t images_;    // The points of the axes that do not slide.
  int64_t channels_;  // Of one group.
  int64_t steps_;     // Of the micro-kernel, through those.
  int64_t vectors_;   // Across all filters.
  double epilogue_cycles_;
};

}  // namespace

std::unique_ptr<Sketch> FitWinograd(const Workload& workload, const Target& target) {
  if (!workload.numerics.may_transform) return nullptr;
  std::optional<DenseConvolution> convolution = MatchDenseConvolution(workload);
  if (!convolution) return nullptr;
  WinogradSketch sketch(std::move(*convolution), target);
  return sketch.Fits() ? MakeSketch(std::move(sketch)) : nullptr;
}

}  // namespace tunesmith
