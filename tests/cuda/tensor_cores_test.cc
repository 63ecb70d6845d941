// Holds `gpu_mma` to the reference that the host runs, in every type.

#include <gmock/gmock.h>

#include <bit>
#include <cmath>
#include <limits>

#include "compiler/cuda/nvrtc.h"
#include "compiler/cuda/source.h"
#include "compiler/library/library.h"
#include "compiler/with_numerics.h"
#include "measure/loaded_library.h"
#include "support/accuracy.h"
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

  // In this process, where the stand-in's counts are.
  static Tensor Run(const Model& model, const Target& on, const Schedule& wanted,
                    const Tensor& input) {
    const TemporaryFolder folder;
    const Path path = folder.path() / "model.so";
    const ScheduleSpace space(model.tasks.at(0).workload, on);
    WriteLibrary(model, on, {{space.Adapt(wanted).value()}}, {path});
    LoadedLibrary library(path, 1);
    library.SetInputs({input});
    library.Run();
    return library.Outputs()[0];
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

TEST_F(TensorCoresTest, Tf32KeepsWhatIsNotFiniteAndTheLargestNumbers) {
  if (IsTuring()) GTEST_SKIP();
  constexpr int64_t kSide = 16;
  TestGraph graph;
  const ValueRef weights = graph.Weights({kSide, kSide}, kF32, 0.01, 0.02);
  const Model model = graph.Finish({graph.Apply("MatMul", {graph.Input({4, kSide}), weights})});
  std::vector<float> x(4 * kSide, 1);
  x[0] = INFINITY;
  x[kSide] = -INFINITY;
  x[2 * kSide] = std::bit_cast<float>(0x7fffffff);  // The NaN that a GPU makes.
  x[3 * kSide] = std::numeric_limits<float>::max();
  const Tensor input = Tensor::Of(kF32, {4, kSide}, x);
  const Tensor expected = Run(model, ResolveTarget("cpu"), {"stages"}, input);
  EXPECT_EQ(Compare(Run(model, target, {"gpu_mma"}, input), expected).mismatch, std::nullopt);
  const Tensor rounded =
      Run(WithNumerics(model, {.may_use_tf32 = true}), target, {"gpu_mma"}, input);
  EXPECT_EQ(
      Compare(kF32, rounded.data(), expected.data(), expected.size(), kTf32Tolerance).mismatch,
      std::nullopt);
}

TEST_F(TensorCoresTest, SharedMemoryHasNoBankConflicts) {
  const std::optional<int64_t> before = StandInCount("bank conflicts");
  if (!before) GTEST_SKIP() << "only the stand-in counts them";
  TestGraph graph;
  const ValueRef y =
      graph.Apply("MatMul", {graph.Input({128, 256}, kF16), graph.Weights({256, 64}, kF16)});
  const Model model = graph.Finish({y});
  const int64_t steps_before = *StandInCount("mma");
  for (const int64_t steps : {1, 2, 4, 8}) {
    Run(model, target,
        {"gpu_mma", 1, {{"steps", steps}, {"warp_height", 32}, {"warp_rows", steps}}},
        Tensor(kF16, {128, 256}));
  }
  EXPECT_EQ(StandInCount("mma"), steps_before + int64_t{4} * (128 / 16) * (64 / 8) * (256 / 16));
  EXPECT_EQ(StandInCount("bank conflicts"), before);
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
  CheckSchedule(Dense(2, 100'000, 2, kF32), {"gpu_mma", 1, {{"parts", 1}}});
  TestGraph graph;
  graph.SetPrecision(kBF16);
  const ValueRef y =
      graph.Apply("MatMul", {graph.Input({2, 100'000}), graph.Weights({100'000, 2})});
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
