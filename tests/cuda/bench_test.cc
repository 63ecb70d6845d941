// What the measurer makes of kernels that are wrong on purpose.

#include <gmock/gmock.h>

#include "compiler/sketches/space.h"
#include "measure/gpu_bench.h"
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

TEST_F(GpuBenchTest, RepeatsReadCopiesOfTheWeightsUnlessTheModelFitsTheCache) {
  runtime::Gpu gpu;
  ExpectOfGpu(gpu.Open(0) && gpu.Enter());
  GpuBench bench(gpu);
  const int64_t l2 = gpu.description().l2_bytes;
  const auto plan = [&](double seconds, int64_t weight_bytes, int64_t model_bytes) {
    const auto [repeats, copies] = bench.timer().Plan(seconds, weight_bytes, model_bytes);
    return std::pair(repeats, copies);
  };
  EXPECT_EQ(plan(1e-6, 16, l2 / 4), std::pair(64, 1));
  EXPECT_EQ(plan(1e-6, 16, l2), std::pair(64, 65));
  EXPECT_EQ(plan(1e-6, l2, l2), std::pair(64, 6));
  EXPECT_EQ(plan(3e-4, 16, l2), std::pair(3, 4));
  EXPECT_EQ(plan(1, 16, l2), std::pair(1, 1));
}

// Sets a variable of the stand-in's for as long as it lives.
struct Setting {
  Setting(const char* variable, const char* value) : name(variable) { setenv(name, value, 1); }
  ~Setting() { unsetenv(name); }

  const char* name;
};

TEST_F(GpuBenchTest, AShortKernelIsTimedInAGraphOfRepeats) {
  const Setting tick("CUDA_STAND_IN_TICK", "0.24");
  const Model model = DenseModel(1, 8, 8);
  const ScheduleSpace space(model.tasks[0].workload, target);
  Job job = JobFor(model.tasks[0].workload, space.Lower(space.fallback()));
  job.model_bytes = int64_t{1} << 30;
  runtime::Gpu gpu;
  ExpectOfGpu(gpu.Open(0) && gpu.Enter());
  GpuBench bench(gpu);
  bench.Prepare(job);
  const std::optional<int64_t> launches = StandInCount("kernel launches");
  const Measurement result = bench.Measure(job);
  ASSERT_EQ(result.outcome, Outcome::kOk) << result.cause;
  if (!launches) return;
  EXPECT_FLOAT_EQ(result.seconds, 0.24e-3);
  // Two checks, and twice a warm-up with four repeats.
  EXPECT_EQ(StandInCount("kernel launches"), *launches + 12);
}

TEST_F(GpuBenchTest, TheMeasuringProcessItselfNoticesAHang) {
  if (!StandInCount("")) GTEST_SKIP() << "this is a real GPU";
  {
    const Setting hangs("CUDA_STAND_IN_HANGS", "1");
    const Measurement result = Measure(Nothing);
    EXPECT_EQ(result.outcome, Outcome::kTimedOut);
    EXPECT_THAT(result.cause, HasSubstr("within 3.0 s"));
  }
  EXPECT_EQ(Measure(Nothing).outcome, Outcome::kOk);
}

// These fault and hang the device, which its other users might suffer from.
class GpuHarmTest : public GpuBenchTest {
 protected:
  void SetUp() override {
    if (!StandInCount("") && !Environment("TUNESMITH_TEST_HARM_GPU"))
      GTEST_SKIP() << "a real GPU is harmed only with TUNESMITH_TEST_HARM_GPU set";
  }
};

TEST_F(GpuHarmTest, GoesOnAfterAnErrorThatSticks) {
  const Measurement result =
      Measure([](LoopBuilder& loops, const Expr&) { loops.Store(0, int64_t{1} << 44, Zero()); });
  EXPECT_EQ(result.outcome, Outcome::kCrashed);
  EXPECT_THAT(result.cause, HasSubstr("CUDA error 7"));
  EXPECT_EQ(Measure(Nothing).outcome, Outcome::kOk);
}

TEST_F(GpuHarmTest, GoesOnAfterAHang) {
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
