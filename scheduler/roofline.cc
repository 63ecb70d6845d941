#include "scheduler/roofline.h"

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

struct Probes {
  Probes(const Target& target, int64_t footprint) {
    const int lanes = target.lanes;
    const int64_t step = int64_t{target.threads} * kStreams * lanes;  // The floats of all threads.
    // An odd length keeps the streams out of each other's cache sets.
    const int64_t length = (std::max(footprint, int64_t{target.threads} << 18) / 4 / step) | 1;
    floats = step * length;
    flops = 2.0 * kChains * kSteps * lanes * target.threads;
    arithmetic = Probe(target, kChains, kSteps,
                       [](const Expr& sum, const Expr&, const Expr&) { return Fma(sum, 0.75, 1); });
    reading = Probe(
        target, kStreams, length, [&](const Expr& sum, const Expr& stream, const Expr& index) {
          return sum + Load(1, DType::kF32, Ramp((stream * length + index) * lanes, 1, lanes));
        });
  }

  Roofline Rates(double arithmetic_seconds, double reading_seconds) const {
    return {flops / arithmetic_seconds, 4 * static_cast<double>(floats) / reading_seconds};
  }

  int64_t floats;
  double flops;
  Kernel arithmetic;
  Kernel reading;
};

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
  const Probes probes(target, std::min(footprint, kMaxFootprint));
  runtime::Pages data;
  if (!data.Reserve(4 * probes.floats)) throw std::bad_alloc();
  std::fill_n(data.data(), 4 * probes.floats, 0);
  return probes.Rates(BestSeconds(probes.arithmetic, target, data.data()),
                      BestSeconds(probes.reading, target, data.data()));
}

// The bench makes weights as cold as the model's, so a part of them will do.
std::optional<Roofline> RooflineForSearch(Measurer& measurer, const Target& target,
                                          int64_t model_bytes) {
  constexpr int64_t kMaxSample = 16 << 20;
  constexpr uint64_t kFirstJob = uint64_t{1} << 62;
  if (target.gpu) return std::nullopt;
  const Probes probes(target, std::min(model_bytes, kMaxSample));
  std::vector<double> seconds;
  for (const Kernel* kernel : {&probes.arithmetic, &probes.reading}) {
    const MachineCode code = GenerateCode(*kernel, target);
    measurer.Submit(
        kFirstJob + seconds.size(),
        {.threads = target.threads,
         .problem = {.buffers = {{.elements = int64_t{target.threads} * target.lanes},
                                 {.elements = probes.floats, .constant = true, .high = 1}},
                     .reference = code},
         .candidate = {code},
         .model_bytes = model_bytes,
         .min_runs = 9});
    const Measurement result = measurer.Collect().at(0).measurement;
    if (result.outcome != Outcome::kOk) return std::nullopt;
    seconds.push_back(result.seconds);
  }
  return probes.Rates(seconds[0], seconds[1]);
}

}  // namespace tunesmith
