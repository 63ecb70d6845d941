#include "compiler/stand_ins.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>

#include "tests/harness/execute.h"
#include "tests/harness/test_graph.h"

namespace tunesmith {
namespace {

std::vector<double> StandInOf(DType dtype, const std::vector<double>& real) {
  TestGraph graph;
  const Dims dims = {std::ssize(real)};
  const Model model = graph.Finish(
      {graph.Apply("Sub", {graph.Input(dims, dtype), NewConstant(Tensor::Of(dtype, dims, real))})});
  return StandInFor(model, {}, 0).model.graph.nodes[0].inputs[1]->constant->ToVector<double>();
}

TEST(StandInsTest, TheyTellNothingButTheRoughSize) {
  EXPECT_EQ(StandInOf(DType::kF32, {0.31, -0.72, 0.05}), StandInOf(DType::kF32, {-0.4, 0.4, 0.57}));
  EXPECT_EQ(StandInOf(DType::kF32, {0.1234}), StandInOf(DType::kF32, {0.1111}));
  EXPECT_EQ(StandInOf(DType::kI64, {3, 90, 41, 7}), StandInOf(DType::kI64, {90, 8, 8, 3}));
  EXPECT_THAT(StandInOf(DType::kF32, {6}), testing::ElementsAre(6));
}

TEST(StandInsTest, TheyKeepToTheSignsAndRangesOfTheRealOnes) {
  using testing::AllOf, testing::Each, testing::Ge, testing::Gt, testing::Le;
  EXPECT_THAT(StandInOf(DType::kF32, {1e-3, 2, 0.5, 7}), Each(Gt(0)));
  EXPECT_THAT(StandInOf(DType::kI32, {5, 9, 6, 6, 7}), Each(AllOf(Ge(5), Le(9))));
  for (const double value : StandInOf(DType::kF32, {1e-42, -1e-40, -HUGE_VAL, 3e38}))
    EXPECT_TRUE(std::isnormal(static_cast<float>(value * value))) << value;
}

TEST(StandInsTest, LargeWeightsThatCancelDoNotOverflowADeepModel) {
  constexpr int64_t kWidth = 32;
  std::vector<double> weights(kWidth * kWidth);
  for (size_t index = 0; index < weights.size(); ++index)
    weights[index] = index % 3 == 0 ? 90 : -45;
  TestGraph graph;
  ValueRef x = graph.Input({4, kWidth});
  for (int layer = 0; layer < 40; ++layer) {
    const ValueRef w = NewConstant(Tensor::Of(DType::kF32, {kWidth, kWidth}, weights));
    x = graph.Apply("Relu", {graph.Apply("MatMul", {x, w})});
  }
  const Tensor y = RunModel(StandInFor(graph.Finish({x}), {}, 0).model)[0];
  const double most = std::ranges::max(y.ToVector<double>());
  EXPECT_GT(most, 1e-6);
  EXPECT_LT(most, 1e6);
}

}  // namespace
}  // namespace tunesmith
