// Equal terms round the same way again and again, so a sum of them drifts most.

#include <gtest/gtest.h>

#include <algorithm>

#include "compiler/ops/basic.h"
#include "compiler/sketches/space.h"
#include "support/accuracy.h"
#include "tests/harness/execute.h"
#include "tests/harness/test_graph.h"

namespace tunesmith {
namespace {

ValueRef Image(TestGraph& graph, int64_t height, int64_t width, int64_t channels) {
  return ops::MoveAxis(graph.builder(), graph.Input({1, height, width, channels}), 3, 1);
}

// The first operand is all 0.1, and any other all 1.
void ExpectNoDrift(const Model& model, int64_t terms, const Schedule& wanted) {
  const Workload& workload = model.tasks[0].workload;
  const Target target = HostWithLanes(4, 1);
  std::vector<Tensor> inputs = RandomInputs(workload, 1);
  for (Tensor& input : inputs)
    std::fill_n(reinterpret_cast<float*>(input.data()), input.size(),
                &input == &inputs[0] ? 0.1 : 1);
  const ScheduleSpace space(workload, target);
  const Schedule schedule = space.Adapt(wanted).value();
  const double expected = 0.1 * static_cast<double>(terms);
  for (const float sum : Execute(workload, space.Lower(schedule), target, inputs).ToVector<float>())
    ASSERT_NEAR(sum, expected, 0.5 * KernelTolerance(DType::kF32) * expected) << ToString(schedule);
}

TEST(LongSumTest, ProductsDoNotDriftWhateverTheirSlices) {
  // The second is a prime, and the third has more blocks than one sum may have terms.
  for (const int64_t depth : {150'528, 150'517, 1 << 21}) {
    const Model model = DenseModel(2, depth, 3);
    for (const int64_t slice : {int64_t{1}, depth})
      ExpectNoDrift(model, depth, {"contraction", 1, {{"slice", slice}, {"unroll", 4}}});
    ExpectNoDrift(model, depth, {"stages"});
  }
}

TEST(LongSumTest, ConvolutionsDoNotDrift) {
  for (const int64_t channels : {100, 2003}) {
    TestGraph graph;
    const Model model = graph.Finish({graph.Apply(
        "Conv", {Image(graph, 12, 12, channels), graph.Weights({4, channels, 11, 11})})});
    ExpectNoDrift(model, channels * 121, {"contraction", 1, {{"slice", 1 << 30}, {"unroll", 8}}});
  }
}

TEST(LongSumTest, ASparseRowDoesNotDrift) {
  ExpectNoDrift(DenseModel(1, 100'000, 256), 100'000, {"sparse_row"});
}

TEST(LongSumTest, AWideWindowDoesNotDrift) {
  TestGraph graph;
  const Model model =
      graph.Finish({graph.Apply("Conv", {Image(graph, 133, 32, 4), graph.Weights({4, 1, 132, 31})},
                                {{"group", int64_t{4}}})});
  ExpectNoDrift(model, 132 * 31, {"window"});
}

TEST(LongSumTest, AReductionOfMillionsDoesNotDrift) {
  constexpr int64_t kTerms = 12'000'001;
  TestGraph graph;
  const Model model = graph.Finish(
      {graph.Apply("ReduceSum", {graph.Input({kTerms, 2}), TestGraph::Integers({0})})});
  ExpectNoDrift(model, kTerms, {"stages"});
}

}  // namespace
}  // namespace tunesmith
