// A kernel that adds pairs of products in 16 bits is right for small numbers, so only data of the
// whole range can catch it.

#include <gtest/gtest.h>

#include <algorithm>
#include <set>

#include "compiler/jobs.h"
#include "compiler/ops/basic.h"
#include "compiler/sketches/space.h"
#include "compiler/workload/evaluate.h"
#include "measure/local_measurer.h"
#include "tests/harness/execute.h"
#include "tests/harness/test_graph.h"

namespace tunesmith {
namespace {

Workload RequantizedLayer(int64_t depth) {
  TestGraph graph;
  const ValueRef scale = ops::Number(DType::kF32, 0.1);
  const ValueRef zero = ops::Number(DType::kU8, 7);
  const ValueRef y =
      graph.Apply("QLinearMatMul", {graph.Input({24, depth}, DType::kU8), scale, zero,
                                    graph.Weights({depth, 32}, DType::kI8, -128, 127), scale,
                                    ops::Number(DType::kI8, 0), scale, zero});
  return graph.Finish({y}).tasks.at(0).workload;
}

class SaturationTest : public testing::TestWithParam<int64_t> {};
INSTANTIATE_TEST_SUITE_P(Depths, SaturationTest, testing::Values(16, 4608),
                         testing::PrintToStringParamName());

TEST_P(SaturationTest, AKernelThatSaturatesIsCaughtBehindItsRequantising) {
  Target target = HostWithLanes(4, 1);
  if (target.isa == Isa::kNeon) GTEST_SKIP() << "only x86 has the instruction";
  target.features = 0;
  const Workload workload = RequantizedLayer(GetParam());
  LocalMeasurer measurer;
  const auto outcome_under = [&](const Workload& believed) {
    const ScheduleSpace space(believed, target);
    return measurer
        .Measure({.problem = BuildProblem(workload, target, 7),
                  .candidate = BuildCandidate(space.Lower(space.fallback()), target)})
        .outcome;
  };
  Workload with_small_weights = workload;
  with_small_weights.operands[2].bound = 64;
  EXPECT_EQ(outcome_under(workload), Outcome::kOk);
  EXPECT_EQ(outcome_under(with_small_weights), Outcome::kWrong);
}

TEST_P(SaturationTest, TestDataSpreadsResultsOverTheirSteps) {
  const Workload workload = RequantizedLayer(GetParam());
  const std::vector<int> results = Evaluate(workload, RandomInputs(workload, 1)).ToVector<int>();
  const auto clamped = std::ranges::count(results, 0) + std::ranges::count(results, 255);
  // A zero point near an end of its range clamps about half.
  EXPECT_LT(clamped, std::ssize(results) * 2 / 3);
  EXPECT_GT(std::set(results.begin(), results.end()).size(), 80);
}

}  // namespace
}  // namespace tunesmith
