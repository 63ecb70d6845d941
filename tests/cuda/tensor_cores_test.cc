// Holds `gpu_mma` to the reference that the host runs, in every type.

#include <gmock/gmock.h>

#include "compiler/cuda/nvrtc.h"
#include "compiler/cuda/source.h"
#include "compiler/with_numerics.h"
#include "tests/cuda/gpu_test.h"
#include "tests/harness/draw_models.h"
#include "tests/harness/draw_narrow.h"
#include "tests/harness/property.h"

namespace tunesmith {
namespace {

using enum DType;

template <DType kType>
ValueRef DrawProduct(TestGraph& graph) {
  const int64_t depth = DrawFlag() ? Draw(1, 40) : DrawFrom<int64_t>({128, 136, 195, 512});
  Dims a = {Draw(1, 150), depth};
  Dims b = {depth, DrawFlag() ? Draw(2, 90) : 8 * Draw(1, 20)};
  if (DrawFlag()) a.insert(a.begin(), 2);
  if (DrawFlag()) b.insert(b.begin(), 2);
  return graph.Apply("MatMul", {DrawInput(graph, a, kType),
                                DrawFlag() ? graph.Weights(b, kType) : DrawInput(graph, b, kType)});
}

// With its channels last, as within a model.
template <DType kType>
ValueRef DrawLayer(TestGraph& graph) {
  const auto channels = DrawFrom<int64_t>({3, 10, 24, 64});
  const ValueRef x = graph.Apply(
      "Transpose", {graph.Input({Draw(1, 2), Draw(3, 12), Draw(3, 12), channels}, kType)},
      {{"perm", Dims{0, 3, 1, 2}}});
  return graph.Apply("Conv", {x, graph.Weights({8 * Draw(1, 9), channels, 3, 3}, kType)},
                     {{"pads", DrawList(4, 0, 1)}, {"strides", DrawList(2, 1, 2)}});
}

Workload Dense(int64_t rows, int64_t depth, int64_t columns, DType dtype) {
  TestGraph graph;
  const ValueRef y = graph.Apply(
      "MatMul", {graph.Input({rows, depth}, dtype), graph.Weights({depth, columns}, dtype)});
  return graph.Finish({y}).tasks.at(0).workload;
}

class TensorCoresTest : public GpuTest {
 protected:
  void ExpectRight(const Workload& workload, const Program& program, const Target& built_for,
                   const std::string& name) {
    const Measurement result = measurer.Measure({.problem = BuildProblem(workload, built_for, 1),
                                                 .candidate = BuildCandidate(program, built_for)});
    Check(result.outcome == Outcome::kOk, workload.key + "\n" + name + "\n" + result.cause);
  }

  void CheckDrawn(int cases, DrawOperator draw, const Target& built_for) {
    EXPECT_GE(ForDrawnSchedules(
                  "gpu_mma", cases, draw, [&] { return built_for; },
                  std::bind_front(&TensorCoresTest::ExpectRight, this)),
              cases / 2)
        << "the sketch fits too few of the drawn workloads";
  }
  void CheckDrawn(int cases, DrawOperator draw) { CheckDrawn(cases, draw, target); }

  void CheckSchedule(const Workload& workload, const Schedule& wanted) {
    const ScheduleSpace space(workload, target);
    const Schedule schedule = space.Adapt(wanted).value();
    ExpectRight(workload, space.Lower(schedule), target, ToString(schedule));
  }

  bool IsTuring() const { return target.gpu->sm < 80; }
};

TEST_F(TensorCoresTest, Float16IsRight) {
  CheckDrawn(10, DrawProduct<kF16>);
  CheckDrawn(6, DrawLayer<kF16>);
}

TEST_F(TensorCoresTest, Bfloat16IsRight) {
  if (IsTuring()) GTEST_SKIP();
  CheckDrawn(4, DrawProduct<kBF16>);
  CheckDrawn(4, DrawBfloat16Product);
}

TEST_F(TensorCoresTest, BytesAreExact) {
  for (const auto draw : {DrawByteMatMul, DrawByteConv, DrawByteSlidingConv}) CheckDrawn(6, draw);
}

TEST_F(TensorCoresTest, ThreeProductsKeepTheRuleOfFloat32) {
  if (IsTuring()) GTEST_SKIP();
  CheckDrawn(6, DrawProduct<kF32>);
  CheckDrawn(4, DrawLayer<kF32>);
  CheckDrawn(4, DrawNarrowWeightConv);
}

TEST_F(TensorCoresTest, OneProductOfTf32IsRightOnlyWhereItIsAllowed) {
  if (IsTuring()) GTEST_SKIP();
  const Workload strict = DenseModel(40, 200, 48).tasks.at(0).workload;
  const Workload loose =
      WithNumerics(DenseModel(40, 200, 48), {.may_use_tf32 = true}).tasks.at(0).workload;
  EXPECT_EQ(loose.key, strict.key + " tf32");
  const ScheduleSpace space(loose, target);
  const Program program = space.Lower(space.Adapt({"gpu_mma"}).value());
  ExpectRight(loose, program, target, "tf32");
  EXPECT_NE(measurer.Measure(JobFor(strict, program)).outcome, Outcome::kOk);
}

TEST_F(TensorCoresTest, TuringTakesAStepInParts) {
  const Target turing = ResolveTarget("cuda:sm_75");
  for (const auto draw : {DrawProduct<kF16>, DrawLayer<kF16>, DrawByteMatMul, DrawByteSlidingConv})
    CheckDrawn(2, draw, turing);
}

TEST_F(TensorCoresTest, TheLargestTilesAreRight) {
  CheckSchedule(Dense(300, 400, 136, kF16), {"gpu_mma",
                                             1,
                                             {{"warp_height", 64},
                                              {"warp_width", 64},
                                              {"warp_rows", 4},
                                              {"warp_columns", 2},
                                              {"steps", 4},
                                              {"stages", 3},
                                              {"parts", 2}}});
}

TEST_F(TensorCoresTest, LongSumsStayWithinTheKernelTolerance) {
  if (IsTuring()) GTEST_SKIP();
  CheckSchedule(Dense(2, 200'000, 2, kF32), {"gpu_mma", 1, {{"parts", 1}}});
  TestGraph graph;
  graph.SetPrecision(kBF16);
  const ValueRef y =
      graph.Apply("MatMul", {graph.Input({2, 200'000}), graph.Weights({200'000, 2})});
  CheckSchedule(graph.Finish({y}).tasks.back().workload, {"gpu_mma", 1, {{"parts", 1}}});
}

TEST_F(TensorCoresTest, ALargeProductFallsBackOnThemAndMovesSixteenBytesAtATime) {
  const ScheduleSpace space(Dense(2048, 512, 2048, kF16), ResolveTarget("cuda:sm_80"));
  const std::string ptx = CompileCuda(EmitCuda(space.Lower(space.fallback()).kernel).text, 80).ptx;
  for (const char* fast :
       {"mma.sync.aligned.m16n8k16", "cp.async.cg", "ldmatrix", "cvt.rn.f16.f32", "st.global.v4"})
    EXPECT_THAT(ptx, testing::HasSubstr(fast));
  for (const char* slow : {"ld.global", "st.shared", ".local", "div."})
    EXPECT_EQ(ptx.find(slow), std::string::npos) << slow;
}

}  // namespace
}  // namespace tunesmith
