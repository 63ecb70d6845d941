#include "client/roofline.h"

#include <cmath>

#include "compiler/cpu/codegen.h"
#include "compiler/loops/builder.h"
#include "compiler/targets.h"
#include "runtime/pool.h"
#include "support/loaded_code.h"
#include "support/stopwatch.h"

namespace tunesmith {
namespace {

constexpr int kChains = 12;  // Enough to hide the latency of each.
constexpr int64_t kSteps = 1 << 17;
constexpr int kStreams = 8;
constexpr int64_t kMaxFootprint = 512 << 20;

// Each task keeps `count` sums, and leaves their total in the first buffer.
Kernel Probe(
    const Target& target, int count, int64_t steps,
    const std::function<Expr(const Expr& sum, const Expr& stream, const Expr& step)>& next) {
  LoopBuilder loops({{DType::kF32}, {DType::kF32}}, {});
  loops.Parallel(target.threads, [&](const Expr& task) {
    Exprs sums;
    for (int index = 0; index < count; ++index)
      sums.push_back(loops.Assignable("sum", Constant({DType::kF32, target.lanes}, index)));
    loops.For("step", steps, [&](const Expr& step) {
      for (int index = 0; index < count; ++index)
        loops.Assign(sums[index], next(sums[index], task * count + index, step));
    });
    for (int index = 1; index < count; ++index) sums[0] = sums[0] + sums[index];
    loops.Store(0, Ramp(task * target.lanes, 1, target.lanes), sums[0]);
  });
  return std::move(loops).Finish();
}

double BestSeconds(const Kernel& kernel, const Target& target, void* data) {
  constexpr double kSeconds = 0.25;
  runtime::Pool pool;
  if (!pool.Start(target.threads)) Fail(Status::kUnavailable, "cannot start threads");
  std::vector<float> totals(int64_t{target.threads} * target.lanes);
  void* const buffers[] = {totals.data(), data};
  const LoadedCode code(GenerateCode(kernel, target));
  double best = HUGE_VAL;
  for (const Stopwatch all; all.Seconds() < kSeconds;) {
    const Stopwatch one;
    code(pool.Call(buffers, nullptr, nullptr));
    best = std::min(best, one.Seconds());
  }
  return best;
}

}  // namespace

Roofline MeasureRoofline(int threads, int64_t footprint) {
  Target target = ResolveTarget("cpu");
  target.threads = threads;
  const int lanes = target.lanes;
  const int64_t vectors =
      int64_t{threads} * kStreams * lanes;  // Floats in one step of all threads.
  // An odd length keeps the streams out of each other's cache sets.
  const int64_t length =
      (std::clamp<int64_t>(footprint, int64_t{threads} << 18, kMaxFootprint) / 4 / vectors) | 1;
  runtime::Pages data;
  if (!data.Reserve(4 * vectors * length)) throw std::bad_alloc();
  std::fill_n(data.data(), 4 * vectors * length, 0);

  const Kernel arithmetic =
      Probe(target, kChains, kSteps,
            [](const Expr& sum, const Expr&, const Expr&) { return Fma(sum, 0.75, 1); });
  const Kernel reading =
      Probe(target, kStreams, length, [&](const Expr& sum, const Expr& stream, const Expr& step) {
        return sum + Load(1, DType::kF32, Ramp((stream * length + step) * lanes, 1, lanes));
      });
  return {2.0 * kChains * kSteps * lanes * threads / BestSeconds(arithmetic, target, data.data()),
          4 * static_cast<double>(vectors * length) / BestSeconds(reading, target, data.data())};
}

}  // namespace tunesmith
