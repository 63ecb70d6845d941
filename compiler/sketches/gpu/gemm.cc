// Matrix products and convolutions: tiles for blocks, warps and threads, over slices of the depth
// that pass through shared memory.

#include <algorithm>
#include <cmath>

#include "compiler/sketches/decisions.h"
#include "compiler/tiles/gpu/costs.h"
#include "compiler/tiles/gpu/gemm_tiling.h"
#include "compiler/tiles/gpu/parts.h"
#include "support/arithmetic.h"

namespace tunesmith {
namespace {

constexpr int64_t kRegisterLimits[] = {64, 80, 128, 168, kMaxRegisters};

class GpuGemmSketch {
 public:
  static constexpr std::string_view kName = "gpu_gemm";
  static constexpr int kVersion = 3;

  using Choices = GemmTiling;

  explicit GpuGemmSketch(GpuProduct product)
      : form_(std::move(product)),
        a_(form_.a, form_.rows, form_.nest.reduced, GemmTiling::kLanes),
        b_lanes_(form_.packs_b
                     ? GemmTiling::kLanes
                     : MatrixFactor(form_.b, {form_.column}, form_.nest.reduced, GemmTiling::kLanes)
                           .lanes),
        words_(SizeOf(form_.nest.term.dtype()) / 4),
        epilogue_(InstructionsFor(form_.nest.value, form_.column, 4) / 4 + 2),
        bytes_(BytesReached(form_.nest.term, form_.nest.spatial + form_.nest.reduced)) {}

  Decisions<Choices> Declare() const {
    return {{"thread_rows", &Choices::thread_rows, PowersOfTwo(1, 16)},
            {"thread_columns", &Choices::thread_columns, {2, 4, 8}},
            {"lane_columns", &Choices::lane_columns, {4, 8}},
            {"warp_rows", &Choices::warp_rows, {1, 2, 4, 8}},
            {"warp_columns", &Choices::warp_columns, {1, 2, 4}},
            {"depth", &Choices::depth, PowersOfTwo(GemmTiling::kLeastDepth, 32)},
            {"parts", &Choices::parts, DepthSlices::PartCounts()},
            {"registers",
             &Choices::registers,
             {std::begin(kRegisterLimits), std::end(kRegisterLimits)}}};
  }

  void Legalize(GemmTiling& t) const {
    while (t.threads() > kMaxBlockSize) t.warp_rows /= 2;
    while (t.rows() < GemmTiling::kLeastSide) t.thread_rows *= 2;
    while (t.columns() < GemmTiling::kLeastSide) t.thread_columns *= 2;
    while (Shrink(t)) {
    }
    t.parts = DepthSlices::PartsNear(t.parts, form_, t.depth, Tiles(t), kLongGpuSum);
    // Registers are rationed only where that lets another block in.
    for (const int64_t limit : kRegisterLimits) {
      if (limit > t.registers &&
          (t.registers < LeastRegisters(t) || Resident(t, limit) == Resident(t, t.registers)))
        t.registers = limit;
    }
  }

  double EstimateCycles(const GemmTiling& t) const {
    constexpr double kSpillRisk = 3;
    constexpr double kBarrierCycles = 40;
    const auto sums = static_cast<double>(t.thread_rows * t.thread_columns);
    const auto slices = static_cast<double>(CeilDiv(CeilDiv(form_.depth, t.depth), t.parts));
    const auto depth = static_cast<double>(t.depth);
    const auto parts = static_cast<double>(t.parts);

    // Four schedulers share the one path to shared memory, which a load holds for about two cycles.
    const auto reads =
        static_cast<double>(words_ * (CeilDiv(t.thread_rows, 4) + CeilDiv(t.thread_columns, 4)));
    const double staging = static_cast<double>(Items(t, t.rows(), a_.lanes)) *
                               (a_.AddressCost() + 2 * static_cast<double>(a_.lanes)) +
                           static_cast<double>(Items(t, t.columns(), b_lanes_)) * 6;
    const double slice =
        depth * std::max(sums * 128 / form_.gpu.lanes + reads, 8 * reads) + staging + 10;
    const double blocks = Tiles(t) * parts;
    const double outputs = form_.OutputCount() * 4 * static_cast<double>(words_);
    const double cycles = LaunchCycles(
        form_.gpu,
        {.blocks = blocks,
         .threads = t.threads(),
         .registers = std::min(t.registers, AmpleRegisters(t) * 3 / 2),  // It takes what it may.
         .shared_bytes = SharedBytes(t),
         .issue = 60 + slices * slice + sums * (epilogue_ / parts + (t.parts == 1 ? 0 : 2)),
         .waiting = 2 * kMemoryLatency +
                    SplitLaunch::JoiningCycles(t.parts, t.thread_rows * t.thread_columns * words_) +
                    slices * (kBarrierCycles + std::max(0.0, kMemoryLatency - 2 * slice)),
         .memory_bytes = bytes_ + outputs,
         .cached_bytes =
             outputs * (2 * parts - 1) +
             blocks * slices * depth * static_cast<double>((t.rows() + t.columns()) * 4 * words_)});
    return cycles * (t.registers < AmpleRegisters(t) ? kSpillRisk : 1);
  }

  Program Lower(const GemmTiling& tiling) const {
    ProgramBuilder program(form_.workload);
    LowerGemm(program, form_, tiling);
    return std::move(program).Finish();
  }

 private:
  // Makes one step towards a tile that fits the product and the hardware. False once it does.
  bool Shrink(GemmTiling& t) const {
    const auto fewer_rows = [&] {
      return t.rows() > GemmTiling::kLeastSide &&
             (Halve(t.thread_rows, 1) || Halve(t.warp_rows, 1));
    };
    const auto fewer_columns = [&] {
      return t.columns() > GemmTiling::kLeastSide &&
             (Halve(t.thread_columns, 2) || Halve(t.warp_columns, 1));
    };
    if (static_cast<double>(t.rows()) >= 2 * form_.row_count && fewer_rows()) return true;
    if (t.columns() >= 2 * form_.columns && fewer_columns()) return true;
    if (t.depth >= form_.depth && Halve(t.depth, GemmTiling::kLeastDepth)) return true;
    if (LeastRegisters(t) <= kMaxRegisters && SharedBytes(t) <= form_.gpu.shared_bytes)
      return false;
    return Halve(t.depth, GemmTiling::kLeastDepth) || fewer_rows() || fewer_columns();
  }

  double Tiles(const GemmTiling& t) const { return form_.TileCount(t.rows(), t.columns()); }

  // The vectors of a factor's slice that each thread carries.
  static int64_t Items(const GemmTiling& t, int64_t side, int64_t lanes) {
    return CeilDiv(side * t.depth / lanes, t.threads());
  }

  // With fewer the kernel is sure to spill.
  int64_t LeastRegisters(const GemmTiling& t) const {
    const int64_t a = Items(t, t.rows(), a_.lanes);
    const int64_t b = Items(t, t.columns(), b_lanes_);
    const int64_t values = t.thread_rows * t.thread_columns + t.thread_rows + t.thread_columns +
                           a * a_.lanes + b * b_lanes_;
    return values * words_ + a * (IsGuarded(form_.a) ? 4 : 2) + b + 16;
  }

  // With so many it should not spill.
  int64_t AmpleRegisters(const GemmTiling& t) const {
    // A lone slice has no loop, and is all read before any of it is multiplied.
    const int64_t ahead = form_.depth <= t.depth ? t.depth : 1;
    // An open depth is summed in blocks, and the sums of those take registers too.
    const int64_t earlier = form_.has_open_depth() ? 2 * t.thread_rows * t.thread_columns : 0;
    return LeastRegisters(t) + ahead * (t.thread_rows + t.thread_columns) * words_ + earlier + 4;
  }

  int64_t SharedBytes(const GemmTiling& t) const {
    return t.shared_elements() * 4 * words_ + SplitLaunch::kSharedBytes;
  }

  int64_t Resident(const GemmTiling& t, int64_t registers) const {
    return std::min(ResidentBlocks(form_.gpu, t.threads(), registers),
                    form_.gpu.shared_bytes / SharedBytes(t));
  }

  GpuProduct form_;
  MatrixFactor a_;
  int64_t b_lanes_;
  int64_t words_;  // Registers for each element.
  double epilogue_;
  double bytes_;
};

}  // namespace

std::unique_ptr<Sketch> FitGpuGemm(const Workload& workload, const Target& target) {
  std::optional<GpuProduct> product = MatchGpuProduct(workload, *target.gpu);
  if (!product || !IsFloat(product->nest.term.dtype())) return nullptr;
  return MakeSketch(GpuGemmSketch(std::move(*product)));
}

}  // namespace tunesmith
