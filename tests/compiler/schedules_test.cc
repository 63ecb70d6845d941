// Draws odd shapes and legal schedules, and holds each kernel to the interpreter's result.

#include <gtest/gtest.h>

#include <cmath>

#include "compiler/jobs.h"
#include "compiler/sketches/space.h"
#include "compiler/targets.h"
#include "compiler/workload/evaluate.h"
#include "support/accuracy.h"
#include "tests/harness/draw_models.h"
#include "tests/harness/draw_narrow.h"
#include "tests/harness/draw_wholes.h"
#include "tests/harness/execute.h"
#include "tests/harness/property.h"
#include "tests/harness/test_graph.h"

namespace tunesmith {
namespace {

void ExpectRight(const Workload& workload, const Program& program, const Target& target,
                 const std::string& name) {
  const std::vector<Tensor> inputs = RandomInputs(workload, 1);
  const Tensor expected = Evaluate(workload, inputs);
  const Tensor actual = Execute(workload, program, target, inputs);
  const Comparison comparison = Compare(actual.dtype(), actual.data(), expected.data(),
                                        actual.size(), KernelTolerance(actual.dtype()));
  if (comparison.mismatch)
    throw std::runtime_error(workload.key + "\n" + name + "\n" + *comparison.mismatch);
}

void CheckSketch(const std::string& sketch, int lanes, int cases, DrawOperator draw) {
  const auto target = [&] { return HostWithLanes(lanes, static_cast<int>(Draw(1, 3))); };
  EXPECT_GE(ForDrawnSchedules(sketch, cases, draw, target, ExpectRight), cases / 2)
      << "the sketch fits too few of the drawn workloads";
}

// Under each way to multiply bytes. That for Arm's dot product runs here in plain arithmetic.
void CheckNarrow(const std::string& sketch, int lanes, int cases, DrawOperator draw) {
  const auto target = [&] {
    Target host = HostWithLanes(lanes, static_cast<int>(Draw(1, 3)));
    if (host.isa == Isa::kNeon && lanes != 4) host.features &= kHalfConversion;
    if (DrawFlag()) host.features = (host.features & kHalfConversion);
    if (host.isa != Isa::kNeon && Draw(0, 3) == 0) host.features = kSignedByteDots;
    if (lanes > ResolveTarget("cpu").lanes) host.features &= ~kBfloat16Dots;
    return host;
  };
  EXPECT_GE(ForDrawnSchedules(sketch, cases, draw, target, ExpectRight), cases / 2)
      << "the sketch fits too few of the drawn workloads";
}

std::map<std::string, int> CheckWholes(int lanes, int cases, DrawWhole draw) {
  const auto target = [&] { return HostWithLanes(lanes, static_cast<int>(Draw(1, 3))); };
  return ForEverySketch(cases, draw, target, ExpectRight);
}

class SketchTest : public testing::TestWithParam<int> {};
INSTANTIATE_TEST_SUITE_P(Lanes, SketchTest, testing::Values(4, 8, 16),
                         testing::PrintToStringParamName());

TEST_P(SketchTest, ContractionIsRightForMatrixProducts) {
  CheckSketch("contraction", GetParam(), 30, DrawMatMul);
}
TEST_P(SketchTest, ContractionIsRightForConvolutions) {
  CheckSketch("contraction", GetParam(), 30, DrawConv);
}
TEST_P(SketchTest, ContractionIsRightForIntegers) {
  CheckSketch("contraction", GetParam(), 4, DrawIntegerMatMul);
}

TEST_P(SketchTest, ContractionIsExactForBytes) {
  CheckNarrow("contraction", GetParam(), 20, DrawByteMatMul);
  CheckNarrow("contraction", GetParam(), 20, DrawByteConv);
  CheckNarrow("strips:contraction", GetParam(), 6, DrawByteSlidingConv);
}
TEST_P(SketchTest, WinogradIsExactForBytes) {
  if (ResolveTarget("cpu").isa == Isa::kNeon) GTEST_SKIP() << "only x86 has it";
  CheckNarrow("winograd", GetParam(), 12, DrawByteSlidingConv);
}
TEST_P(SketchTest, WindowIsExactForBytes) {
  CheckNarrow("window", GetParam(), 10, DrawByteDepthwise);
  CheckNarrow("window", GetParam(), 8, DrawBytePool);
}
TEST_P(SketchTest, CodedIsRight) { CheckNarrow("coded", GetParam(), 20, DrawCodedMatMul); }
TEST_P(SketchTest, ProductsAreRightWithNarrowFactors) {
  CheckNarrow("contraction", GetParam(), 6, DrawBfloat16Product);
  for (const char* sketch : {"contraction", "winograd"})
    CheckNarrow(sketch, GetParam(), 4, DrawNarrowWeightConv);
}

TEST_P(SketchTest, CompositionsAreRightForTransposedConvolutions) {
  EXPECT_GE(CheckWholes(GetParam(), 6, DrawScatteringConvolution)["in turn"], 2);
}

TEST_P(SketchTest, CompositionsAreRightForChainsOverImages) {
  auto counts = CheckWholes(GetParam(), 24, DrawImageChain);
  EXPECT_GE(counts["strips"], 8);
  EXPECT_GE(counts["in turn"], 8);
}

TEST_P(SketchTest, CompositionsAreRightForChainsOverRows) {
  EXPECT_EQ(CheckWholes(GetParam(), 6, DrawRowChain)["strips"], 6);
}

TEST_P(SketchTest, CompositionsAreRightForAttention) {
  EXPECT_EQ(CheckWholes(GetParam(), 6, DrawAttention)["strips"], 6);
}

TEST_P(SketchTest, CompositionsAreRightForRecurrences) {
  EXPECT_EQ(CheckWholes(GetParam(), 6, DrawRecurrence)["steps"], 6);
}

TEST_P(SketchTest, StripsAreRightForSingleOperators) {
  CheckSketch("strips:contraction", GetParam(), 12, DrawSlidingConv);
  const auto normalization = [] { return DrawModel(DrawNormalization).tasks[0].workload; };
  EXPECT_GE(CheckWholes(GetParam(), 8, normalization)["strips"], 2);
}

TEST_P(SketchTest, WinogradIsRightWithStridesAndGroups) {
  CheckSketch("winograd", GetParam(), 16, DrawStridedOrGroupedConv);
}

TEST_P(SketchTest, WinogradIsRight) { CheckSketch("winograd", GetParam(), 16, DrawSlidingConv); }
TEST_P(SketchTest, WindowIsRightForDepthwiseConvolutions) {
  CheckSketch("window", GetParam(), 20, DrawDepthwise);
}
TEST_P(SketchTest, WindowIsRightForPools) { CheckSketch("window", GetParam(), 15, DrawPool); }
TEST_P(SketchTest, StagesAreRightForOtherOperators) {
  CheckSketch("stages", GetParam(), 30, DrawOther);
}

TEST_P(SketchTest, StagesAreRightForWhatOtherSketchesFit) {
  for (const auto draw : {DrawMatMul, DrawConv, DrawDepthwise, DrawPool})
    CheckSketch("stages", GetParam(), 4, draw);
  for (const auto draw : {DrawByteConv, DrawBytePool, DrawCodedMatMul})
    CheckNarrow("stages", GetParam(), 3, draw);
}

// An infinite weight times zero is NaN, so its row counts all the same.
TEST_P(SketchTest, SparseRowIsRightWithZerosAndWeightsThatAreNotFinite) {
  CheckProperty(3, [&] {
    const Target target = HostWithLanes(GetParam(), static_cast<int>(Draw(1, 3)));
    const int64_t columns = Draw(256, 1100);
    const int64_t depth = (1 << 20) / columns + Draw(1, 20);
    const Workload workload = DenseModel(1, depth, columns).tasks[0].workload;
    std::vector<Tensor> inputs = RandomInputs(workload, 1);
    const std::span row(reinterpret_cast<float*>(inputs[0].data()), depth);
    const float floor = DrawFrom<float>({0.3F, 0.3F, -1, 2});
    for (float& value : row) value = value < floor ? 0 : value;
    auto* weights = reinterpret_cast<float*>(inputs[1].data());
    row[5] = 0;
    weights[5 * columns + 3] = weights[(depth - 1) * columns + 7] = HUGE_VALF;

    const ScheduleSpace space(workload, target);
    Random random(Draw(0, 1 << 30));
    Schedule schedule;
    while (schedule.sketch != "sparse_row") schedule = space.Sample(random);
    const Tensor expected = Execute(workload, {LowerReference(workload, 1)}, target, inputs);
    const Tensor actual = Execute(workload, space.Lower(schedule), target, inputs);
    Check(std::isnan(actual.ToVector<float>()[3]), "a zero cancelled an infinity");
    const auto mismatch =
        Compare(DType::kF32, actual.data(), expected.data(), columns, KernelTolerance(DType::kF32))
            .mismatch;
    Check(!mismatch, ToString(schedule) + ": " + mismatch.value_or(""));
  });
}

TEST(ReferenceTest, CompiledReferenceAgreesWithTheInterpreter) {
  const Target target = HostWithLanes(8, 2);
  for (const auto draw :
       {DrawMatMul, DrawConv, DrawPool, DrawOther, DrawByteConv, DrawCodedMatMul}) {
    CheckProperty(8, [&] {
      for (const Task& task : DrawModel(draw).tasks) {
        ExpectRight(task.workload, {LowerReference(task.workload, 2)}, target, "the reference");
      }
    });
  }
}

TEST(CodegenTest, EveryInstructionSetGivesCodeThatImportsNothing) {
  for (const char* name : {"cpu:x86-64-v2", "cpu:x86-64-v3", "cpu:x86-64-v4", "cpu:alderlake",
                           "cpu:znver4", "cpu:neoverse-n1", "cpu:neoverse-v2"}) {
    const Target target = ResolveTarget(name);
    for (const auto draw : {DrawConv, DrawDepthwise, DrawOther, DrawByteMatMul, DrawCodedMatMul,
                            DrawBfloat16Product}) {
      CheckProperty(3, [&] {
        for (const Task& task : DrawModel(draw).tasks) {
          const ScheduleSpace space(task.workload, target);
          Check(!BuildCandidate(space.Lower(space.fallback()), target).kernel.bytes.empty(),
                "there is no code");
        }
      });
    }
  }
}

TEST(ScheduleSpaceTest, SampledMutatedAndAdaptedSchedulesAreLegal) {
  CheckProperty(40, [] {
    const Target target = HostWithLanes(DrawFrom<int>({4, 8, 16}), 2);
    Random random(Draw(0, 1 << 30));
    const auto draw = DrawFrom(
        std::vector{DrawMatMul, DrawConv, DrawSlidingConv, DrawStridedOrGroupedConv, DrawDepthwise,
                    DrawNormalization, DrawByteSlidingConv, DrawCodedMatMul});
    const ScheduleSpace other(DrawModel(draw).tasks[0].workload, HostWithLanes(16, 4));
    for (const Task& task : DrawModel(draw).tasks) {
      const ScheduleSpace space(task.workload, target);
      for (int i = 0; i < 30; ++i) {
        const Schedule sample = space.Sample(random);
        for (const Schedule& schedule : {sample, space.Mutate(sample, random),
                                         space.Adapt(other.Sample(random)).value_or(sample)}) {
          Check(space.Contains(schedule), task.workload.key + ": " + ToString(schedule));
        }
      }
    }
  });
}

TEST(ScheduleSpaceTest, RejectsStoredSchedulesThatItWouldNotHaveMade) {
  const ScheduleSpace space(DenseModel(64, 64, 64).tasks[0].workload, HostWithLanes(8, 1));
  const auto changed = [&](const std::function<void(Schedule&)>& change) {
    Schedule schedule = space.fallback();
    change(schedule);
    return space.Contains(schedule);
  };
  EXPECT_EQ(space.fallback().sketch, "contraction");
  EXPECT_TRUE(changed([](Schedule&) {}));
  EXPECT_FALSE(changed([](Schedule& s) { ++s.version; }));
  EXPECT_FALSE(changed([](Schedule& s) { s.sketch = "window"; }));
  EXPECT_FALSE(changed([](Schedule& s) { s.decisions["rows"] = -1; }));
  EXPECT_FALSE(changed([](Schedule& s) { s.decisions["slice"] = 63; }));
  EXPECT_FALSE(changed([](Schedule& s) { s.decisions["unheard_of"] = 1; }));
  EXPECT_FALSE(changed([](Schedule& s) { s.decisions.erase("unroll"); }));
}

// Split by columns, each thread would fetch the other's half of 784 rows to save 24 KB of weights.
TEST(FallbackTest, ThreadsShareOutRowsWhereActivationsOutweighWeights) {
  Target target = ResolveTarget("cpu:znver4");
  target.threads = 2;
  const ScheduleSpace space(DenseModel(784, 32, 192).tasks[0].workload, target);
  EXPECT_EQ(space.fallback().decisions.at("columns_outer"), 0);
}

}  // namespace
}  // namespace tunesmith
