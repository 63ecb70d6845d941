// Draws odd shapes and legal schedules, and holds each kernel to the reference that the host runs.

#include "tests/cuda/gpu_test.h"
#include "tests/harness/draw_models.h"
#include "tests/harness/draw_narrow.h"
#include "tests/harness/draw_wholes.h"

namespace tunesmith {
namespace {

class GpuSketchTest : public GpuTest {
 protected:
  void ExpectRight(const Workload& workload, const Program& program, const std::string& name) {
    const Measurement result = measurer.Measure(JobFor(workload, program));
    if (result.outcome != Outcome::kOk)
      throw std::runtime_error(workload.key + "\n" + name + "\n" + result.cause);
  }

  void CheckSketch(const std::string& sketch, int cases, DrawOperator draw) {
    const auto check = [&](const Workload& workload, const Program& program, const Target&,
                           const std::string& name) { ExpectRight(workload, program, name); };
    EXPECT_GE(ForDrawnSchedules(
                  sketch, cases, draw, [&] { return target; }, check),
              cases / 2)
        << "the sketch fits too few of the drawn workloads";
  }

  std::map<std::string, int> CheckWholes(int cases, DrawWhole draw) {
    const auto check = [&](const Workload& workload, const Program& program, const Target&,
                           const std::string& name) { ExpectRight(workload, program, name); };
    return ForEverySketch(cases, draw, [&] { return target; }, check);
  }

  void CheckSchedule(const Model& model, const Schedule& wanted) {
    const Workload& workload = model.tasks[0].workload;
    const ScheduleSpace space(workload, target);
    const Schedule schedule = space.Adapt(wanted).value_or(space.fallback());
    ExpectRight(workload, space.Lower(schedule), ToString(schedule));
  }
};

TEST_F(GpuSketchTest, GemmIsRightForMatrixProducts) { CheckSketch("gpu_gemm", 30, DrawMatMul); }
TEST_F(GpuSketchTest, GemmIsRightForConvolutions) { CheckSketch("gpu_gemm", 24, DrawConv); }
TEST_F(GpuSketchTest, GemmIsRightForDeepConvolutions) {
  CheckSketch("gpu_gemm", 10, DrawSlidingConv);
}
TEST_F(GpuSketchTest, PartsAreRightInTurn) {
  for (const auto draw : {DrawScatteringConvolution, DrawImageChain, DrawRowChain, DrawAttention})
    EXPECT_GE(CheckWholes(3, draw)["in turn"], 1);
}
TEST_F(GpuSketchTest, ARecurrenceIsRightInOneBlock) {
  EXPECT_EQ(CheckWholes(4, DrawRecurrence)["gpu_stages"], 4);
}
TEST_F(GpuSketchTest, GemvIsRight) { CheckSketch("gpu_gemv", 16, DrawSmallBatch); }
TEST_F(GpuSketchTest, WindowIsRightForDepthwiseConvolutions) {
  CheckSketch("gpu_window", 16, DrawDepthwise);
}
TEST_F(GpuSketchTest, WindowIsRightForPools) { CheckSketch("gpu_window", 12, DrawPool); }
TEST_F(GpuSketchTest, RowsAreRight) { CheckSketch("gpu_rows", 16, DrawNormalization); }
TEST_F(GpuSketchTest, StagesAreRightForOtherOperators) { CheckSketch("gpu_stages", 30, DrawOther); }

TEST_F(GpuSketchTest, StagesAreRightForWhatOtherSketchesFit) {
  for (const auto draw : {DrawMatMul, DrawConv, DrawDepthwise, DrawPool})
    CheckSketch("gpu_stages", 4, draw);
}

TEST_F(GpuSketchTest, LowPrecisionIsRight) {
  for (const auto draw : {DrawByteConv, DrawBytePool, DrawCodedMatMul})
    CheckSketch("gpu_stages", 3, draw);
  CheckSketch("gpu_window", 3, DrawByteDepthwise);
  for (const auto draw : {DrawNarrowWeightConv, DrawBfloat16Product})
    CheckSketch("gpu_gemm", 3, draw);
}

TEST_F(GpuSketchTest, TheLargestTilesAreRight) {
  CheckSchedule(DenseModel(300, 100, 260), {"gpu_gemm",
                                            1,
                                            {{"thread_rows", 8},
                                             {"thread_columns", 8},
                                             {"lane_columns", 8},
                                             {"warp_rows", 4},
                                             {"warp_columns", 2},
                                             {"depth", 32}}});
}

TEST_F(GpuSketchTest, LongSumsStayWithinTheKernelTolerance) {
  TestGraph graph;
  const Model sum = graph.Finish(
      {graph.Apply("ReduceSum", {graph.Input({3'000'001, 2}), TestGraph::Integers({0})})});
  CheckSchedule(sum, {});
  CheckSchedule(sum, {"gpu_stages", 1, {{"team", 1}}});
  for (const char* sketch : {"gpu_gemm", "gpu_gemv"})
    CheckSchedule(DenseModel(2, 300'000, 2), {sketch});
}

}  // namespace
}  // namespace tunesmith
