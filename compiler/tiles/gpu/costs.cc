#include "compiler/tiles/gpu/costs.h"

#include <algorithm>
#include <cmath>

#include "compiler/loops/kernel.h"

namespace tunesmith {
namespace {

constexpr int64_t kMultiprocessorRegisters = 64 << 10;
constexpr int64_t kMaxResidentBlocks = 16;
constexpr double kLaunchCycles = 3000;
constexpr double kBlockCycles = 20;
constexpr double kSchedulers = 4;
constexpr double kL2BytesPerCycle = 24;  // For each multiprocessor.
constexpr double kLoneWarpSlowdown = 2;  // One warp cannot issue in every cycle.
constexpr double kOverlapLoss = 0.15;    // The share of the lesser bounds that shows all the same.

}  // namespace

int64_t ResidentBlocks(const GpuModel& gpu, int64_t threads, int64_t registers) {
  return std::min({kMaxResidentBlocks, gpu.max_threads / threads,
                   kMultiprocessorRegisters / (registers * threads)});
}

double LaunchCycles(const GpuModel& gpu, const LaunchCost& cost) {
  const int64_t resident =
      std::max<int64_t>(1, std::min(ResidentBlocks(gpu, cost.threads, cost.registers),
                                    gpu.shared_bytes / std::max<int64_t>(1, cost.shared_bytes)));
  const double blocks = std::ceil(cost.blocks / gpu.multiprocessors);  // On the busiest.
  const double waves = std::ceil(blocks / static_cast<double>(resident));
  const double warps = static_cast<double>(cost.threads) / kWarpSize;

  const double issuing = blocks * (warps * cost.issue / kSchedulers + kBlockCycles);
  const double alone = waves * (cost.waiting + kLoneWarpSlowdown * cost.issue);
  const double moving = std::max(cost.memory_bytes / gpu.bytes_per_cycle,
                                 cost.cached_bytes / cost.blocks * blocks / kL2BytesPerCycle);
  const double bound = std::max({issuing, alone, moving});
  return kLaunchCycles + bound + kOverlapLoss * (issuing + alone + moving - bound);
}

double InstructionsFor(const Expr& e, const Axis& axis, int64_t lanes) {
  constexpr double kScattered = 16;
  const auto width = static_cast<double>(lanes);
  double instructions = 0;
  Visit(e, [&](const Expr& node) {
    if (node.op() == Op::kLoad) {
      const std::optional<int64_t> stride = FixedStrideOf(node.arg(0), axis.variable);
      instructions += (stride == 0 || stride == 1 ? 4 : kScattered * width) + 3 * IsGuarded(node);
    } else if (node.op() >= Op::kExp && node.op() <= Op::kPow) {
      instructions += 20 * width;
    } else if (IsElementwise(node.op()) && node.dtype() != DType::kI64) {
      instructions += (node.op() == Op::kDiv || node.op() == Op::kSqrt ? 10 : 1) * width;
    }
  });
  return instructions;
}

double BytesReached(const Expr& e, const Axes& axes) {
  double bytes = 0;
  for (const Expr& load : FindAll(e, Op::kLoad)) {
    Axes moving = axes;
    std::erase_if(moving, [&](const Axis& axis) { return !DependsOn(load.arg(0), axis.variable); });
    double elements = PointsIn(moving);
    // Windows overlap.
    if (const std::optional<Interval> span = BoundsOf(load.arg(0), axes))
      elements = std::min(elements, static_cast<double>(span->max - span->min + 1));
    bytes += elements * SizeOf(load.dtype());
  }
  return bytes;
}

}  // namespace tunesmith
