// What the measurer makes of kernels that are wrong on purpose.

#include <gmock/gmock.h>

#include "tests/cuda/gpu_test.h"
#include "tests/harness/test_graph.h"

namespace tunesmith {
namespace {

using testing::HasSubstr;

class GpuBenchTest : public GpuTest {
 protected:
  using Body = std::function<void(LoopBuilder&, const Expr& thread)>;

  GpuBenchTest() {
    TestGraph graph;
    workload = graph.Finish({graph.Apply("Neg", {graph.Input({64})})}).tasks[0].workload;
  }

  // A right kernel, and then `more`.
  Job JobWith(const Body& more) const {
    ProgramBuilder program(workload);
    LoopBuilder& loops = program.loops();
    loops.Launch({1, 64}, [&](const Expr&, const Expr& thread) {
      loops.Store(0, thread, -Load(1, DType::kF32, thread));
      more(loops, thread);
    });
    return JobFor(workload, std::move(program).Finish());
  }

  Measurement Measure(const Body& more) { return measurer.Measure(JobWith(more)); }
  static void Nothing(LoopBuilder&, const Expr&) {}
  static Expr Zero() { return Constant({DType::kF32}, 0); }

  Workload workload;
};

TEST_F(GpuBenchTest, TimesARightKernelAgainstItsAnchor) {
  Job job = JobWith(Nothing);
  job.anchor = job.candidate;
  job.min_runs = 3;
  const Measurement result = measurer.Measure(job);
  EXPECT_EQ(result.outcome, Outcome::kOk) << result.cause;
  EXPECT_GT(result.seconds, 0);
  EXPECT_GT(result.ratio, 0);
}

TEST_F(GpuBenchTest, FindsOneWrongElement) {
  const Measurement result = Measure([](LoopBuilder& loops, const Expr& thread) {
    loops.If(Equal(thread, 63), [&] { loops.Store(0, thread, Zero() + 9); });
  });
  EXPECT_EQ(result.outcome, Outcome::kWrong);
}

TEST_F(GpuBenchTest, FindsAWriteJustOutsideTheOutput) {
  for (const int64_t index : {-1, 64}) {
    const Measurement result =
        Measure([&](LoopBuilder& loops, const Expr&) { loops.Store(0, index, Zero()); });
    EXPECT_EQ(result.outcome, Outcome::kWrong);
    EXPECT_THAT(result.cause, HasSubstr("outside a buffer"));
  }
}

TEST_F(GpuBenchTest, GoesOnAfterAnErrorThatSticks) {
  const Measurement result =
      Measure([](LoopBuilder& loops, const Expr&) { loops.Store(0, int64_t{1} << 44, Zero()); });
  EXPECT_EQ(result.outcome, Outcome::kCrashed);
  EXPECT_THAT(result.cause, HasSubstr("CUDA error 7"));
  EXPECT_EQ(Measure(Nothing).outcome, Outcome::kOk);
}

TEST_F(GpuBenchTest, GoesOnAfterAHang) {
  LocalMeasurer impatient({.patience = 3, .gpu = 0});
  const Job endless = JobWith([](LoopBuilder& loops, const Expr& thread) {
    loops.For("ever", INT64_MAX, [&](const Expr&) {
      loops.Store(0, thread, Tanh(Load(0, DType::kF32, thread)));
      loops.Barrier();
    });
  });
  EXPECT_EQ(impatient.Measure(endless).outcome, Outcome::kTimedOut);
  measurer.Start();
  EXPECT_EQ(Measure(Nothing).outcome, Outcome::kOk);
}

TEST_F(GpuBenchTest, AKernelThatDoesNotFitIsNotBlamed) {
  Job job = JobWith(Nothing);
  job.candidate.kernel.scratch_bytes = int64_t{1} << 45;
  const Measurement result = measurer.Measure(job);
  EXPECT_EQ(result.outcome, Outcome::kNotBuilt);
  EXPECT_THAT(result.cause, HasSubstr("out of memory"));
}

}  // namespace
}  // namespace tunesmith
