// Matrix products and convolutions on tensor cores: tiles for blocks and warps, over slices of the
// depth that pass through a pipeline of stages in shared memory.

#include <algorithm>
#include <cmath>

#include "compiler/sketches/decisions.h"
#include "compiler/tiles/gpu/costs.h"
#include "compiler/tiles/gpu/mma_tiling.h"
#include "compiler/tiles/gpu/parts.h"
#include "support/arithmetic.h"

namespace tunesmith {
namespace {

// What it takes to bring one chunk of a factor to shared memory.
struct Carrying {
  double instructions;
  int64_t registers;
  bool waits;  // For the loads, where the hardware does not copy by itself.
};

Carrying CarryingOf(const MatrixFactor& factor, DType dtype, const GpuModel& gpu) {
  const int64_t elements = SwizzledRows::kChunkBytes / SizeOf(dtype);
  const int64_t loads = elements / (factor.along_depth ? factor.lanes : 1);
  // With an open size, positions take 64 bits.
  const int64_t addressing = !IsGuarded(factor.load) ? 2 : AsDims(ExtentsOf(factor.side)) ? 5 : 12;
  const double finding = static_cast<double>(loads) * factor.AddressCost();
  if (IsCopiedAsItIs(factor, dtype)) {
    const bool waits = gpu.sm < 80;
    return {finding, addressing + loads - 1 + (waits ? 4 : 0), waits};
  }
  return {finding + 2 * static_cast<double>(elements), addressing + elements + loads, true};
}

// As it will lie, if it is packed.
MatrixFactor SecondFactorOf(const GpuProduct& form, const TensorCore& core) {
  if (!form.packs_b) return {form.b, {form.column}, form.nest.reduced, ChunkLanes(core)};
  const Axis depth{Variable("k"), core.depth()};
  return {Load(0, form.b.dtype(), depth.variable), {}, {depth}, ChunkLanes(core)};
}

class GpuMmaSketch {
 public:
  static constexpr std::string_view kName = "gpu_mma";
  static constexpr int kVersion = 1;

  using Choices = MmaTiling;

  GpuMmaSketch(GpuProduct product, const TensorCore& core)
      : form_(std::move(product)),
        core_(core),
        a_(CarryingOf({form_.a, form_.rows, form_.nest.reduced, ChunkLanes(core)}, core.a.dtype,
                      form_.gpu)),
        b_(CarryingOf(SecondFactorOf(form_, core), core.b.dtype, form_.gpu)),
        epilogue_(InstructionsFor(form_.nest.value, form_.column, 4) / 4 + 2),
        bytes_(BytesReached(form_.nest.term, form_.nest.spatial + form_.nest.reduced)) {}

  Decisions<Choices> Declare() const {
    return {{"warp_height", &Choices::warp_height, PowersOfTwo(Choices::kLeastSide, 64)},
            {"warp_width", &Choices::warp_width, PowersOfTwo(Choices::kLeastSide, 64)},
            {"warp_rows", &Choices::warp_rows, {1, 2, 4}},
            {"warp_columns", &Choices::warp_columns, {1, 2, 4}},
            {"steps", &Choices::steps, {1, 2, 4, 8}},
            {"stages", &Choices::stages, {2, 3, 4, 5, 6}},
            {"parts", &Choices::parts, DepthSlices::PartCounts()}};
  }

  void Legalize(MmaTiling& t) const {
    while (t.threads() > kMaxBlockSize) t.warp_rows /= 2;
    if (a_.waits && b_.waits) t.stages = 2;
    while (Shrink(t)) {
    }
    t.parts = DepthSlices::PartsNear(t.parts, form_, t.steps * core_.depth(), Tiles(t),
                                     LongestSum(core_, form_));
    t.stages = std::clamp<int64_t>(Slices(t) + 1, 2, t.stages);
  }

  double EstimateCycles(const MmaTiling& t) const {
    constexpr double kBarrierCycles = 40;
    // Four schedulers share the one path to shared memory, which takes 128 bytes in a cycle.
    constexpr double kChunksCycles = 16;
    const auto steps = static_cast<double>(t.steps);
    const auto slices = static_cast<double>(Slices(t));
    const auto parts = static_cast<double>(t.parts);
    const auto sums = static_cast<double>(Sums(t));
    const auto a_items = static_cast<double>(Items(t, t.rows()));
    const auto b_items = static_cast<double>(Items(t, t.columns()));
    const auto words = static_cast<double>(FactorWords(t));

    const double multiplying = steps * sums / 4 * core_.Cycles(form_.gpu);
    const double sharing = (steps * words / 4 + a_items + b_items) * kChunksCycles;
    const bool treats =
        core_.a.excess != TensorCore::Excess::kNone || core_.b.excess != TensorCore::Excess::kNone;
    const double issuing =
        steps * (words / 4 + (treats ? 2 * std::min<double>(core_.products(), 2) * words : 0) +
                 sums * (core_.products() > 1 ? 2 : 0.25)) +
        a_items * a_.instructions + b_items * b_.instructions + 15;
    const double bound = std::max({multiplying, sharing, issuing});
    const double slice = bound + 0.15 * (multiplying + sharing + issuing - bound);
    const double unhidden =
        a_.waits || b_.waits
            ? kMemoryLatency
            : std::max(0.0, (kMemoryLatency + slice / steps) / static_cast<double>(t.stages - 1) -
                                slice);
    const double blocks = Tiles(t) * parts;
    const double outputs = form_.OutputCount() * SizeOf(form_.nest.value.dtype());
    const double epilogue = sums * (epilogue_ / parts + (t.parts == 1 ? 0 : 2));
    return LaunchCycles(
        form_.gpu,
        {.blocks = blocks,
         .threads = t.threads(),
         .registers = Registers(t),
         .shared_bytes = SharedBytes(t),
         .issue = 60 + 10 * (a_items + b_items) + slices * slice + epilogue,
         // A lone warp keeps its tensor core busy, so its steps take no longer than they are.
         .waiting = 2 * kMemoryLatency + SplitLaunch::JoiningCycles(t.parts, Sums(t)) +
                    slices * (kBarrierCycles + unhidden - 0.75 * multiplying),
         .memory_bytes = bytes_ + outputs,
         .cached_bytes = outputs + 8 * form_.OutputCount() * (t.parts == 1 ? 0 : parts) +
                         blocks * slices * static_cast<double>(t.slice_bytes())});
  }

  Program Lower(const MmaTiling& tiling) const {
    ProgramBuilder program(form_.workload);
    // Rationed registers must not become spills, so the estimate gets half as many again.
    const int64_t registers = std::min(RoundUp(Registers(tiling) * 3 / 2 + 8, 8), kMaxRegisters);
    LowerMma(program, form_, core_, tiling,
             std::min(ResidentBlocks(form_.gpu, tiling.threads(), registers),
                      form_.gpu.shared_bytes / SharedBytes(tiling)));
    return std::move(program).Finish();
  }

  // Integer sums are exact at any length.
  static int64_t LongestSum(const TensorCore& core, const GpuProduct& form) {
    return IsFloat(core.sums()) ? TensorCore::kLongestSum * core.depth() : form.depth;
  }

 private:
  // Makes one step towards a tile that fits the product and the hardware. False once it does.
  bool Shrink(MmaTiling& t) const {
    constexpr int64_t kLeast = MmaTiling::kLeastSide;
    const auto fewer_rows = [&] { return Halve(t.warp_height, kLeast) || Halve(t.warp_rows, 1); };
    const auto fewer_columns = [&] {
      return Halve(t.warp_width, kLeast) || Halve(t.warp_columns, 1);
    };
    if (static_cast<double>(t.rows()) >= 2 * form_.row_count && fewer_rows()) return true;
    if (t.columns() >= 2 * form_.columns && fewer_columns()) return true;
    if (t.steps * core_.depth() >= 2 * form_.depth && Halve(t.steps, 1)) return true;
    if (SharedBytes(t) > form_.gpu.shared_bytes) {
      if (t.stages == 2) return Halve(t.steps, 1);
      --t.stages;
      return true;
    }
    if (Registers(t) <= kMaxRegisters) return false;
    if (CarryingRegisters(t) > Sums(t) / 2 && Halve(t.steps, 1)) return true;
    return t.warp_height >= t.warp_width ? fewer_rows() || fewer_columns() : fewer_columns();
  }

  double Tiles(const MmaTiling& t) const { return form_.TileCount(t.rows(), t.columns()); }

  int64_t Slices(const MmaTiling& t) const {
    return CeilDiv(CeilDiv(form_.depth, t.steps * core_.depth()), t.parts);
  }

  // What each thread has: of the results, of both factors in a step, and of one's chunks in a
  // slice.
  static int64_t Sums(const MmaTiling& t) { return t.warp_height * t.warp_width / kWarpSize; }
  static int64_t FactorWords(const MmaTiling& t) { return (t.warp_height + t.warp_width) / 4; }
  static int64_t Items(const MmaTiling& t, int64_t side) {
    return CeilDiv(side * t.chunks(), t.threads());
  }

  int64_t CarryingRegisters(const MmaTiling& t) const {
    return Items(t, t.rows()) * a_.registers + Items(t, t.columns()) * b_.registers;
  }

  // With so many it should not spill.
  int64_t Registers(const MmaTiling& t) const {
    const int64_t set = Sums(t) + 2 * FactorWords(t);
    // Products that go apart need a second set, and the assembler starts some of them early.
    const int64_t apart = core_.products() > 1 ? set + Sums(t) * t.steps / 4 : 0;
    return set + apart + CarryingRegisters(t) + 28;
  }

  static int64_t SharedBytes(const MmaTiling& t) {
    return t.stages * t.slice_bytes() + SplitLaunch::kSharedBytes;
  }

  GpuProduct form_;
  TensorCore core_;
  Carrying a_;
  Carrying b_;
  double epilogue_;
  double bytes_;
};

}  // namespace

std::unique_ptr<Sketch> FitGpuMma(const Workload& workload, const Target& target) {
  std::optional<GpuProduct> form = MatchGpuProduct(workload, *target.gpu);
  if (!form || form->has_open_depth() || IsInteger(Product(ExtentsOf(form->nest.reduced)), 0))
    return nullptr;
  const std::optional<TensorCore> core = TensorCoreFor(
      form->nest.term.dtype(), form->a.dtype(), form->b.dtype(), workload.numerics, form->gpu);
  if (!core ||
      form->depth > DepthSlices::PartCounts().back() * GpuMmaSketch::LongestSum(*core, *form))
    return nullptr;
  return MakeSketch(GpuMmaSketch(std::move(*form), *core));
}

}  // namespace tunesmith
