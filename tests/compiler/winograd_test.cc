// Holds Winograd's kernels to the accuracy of a direct convolution, on data that strains them.

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>

#include "compiler/ops/basic.h"
#include "compiler/sketches/space.h"
#include "support/accuracy.h"
#include "tests/harness/draw_models.h"
#include "tests/harness/execute.h"
#include "tests/harness/property.h"
#include "tests/harness/test_graph.h"

namespace tunesmith {
namespace {

std::span<float> Floats(Tensor& tensor) {
  return {reinterpret_cast<float*>(tensor.data()), static_cast<size_t>(tensor.size())};
}

// A convolution of a square image, with its channels last on both sides.
struct Convolution {
  Convolution(int64_t size, const Dims& its_weights, int64_t pad) : dims(its_weights) {
    TestGraph graph;
    const ValueRef x = ops::MoveAxis(graph.builder(), graph.Input({1, size, size, dims[1]}), 3, 1);
    const ValueRef y = graph.Apply("Conv", {x, graph.Weights(dims)}, {{"pads", Dims(4, pad)}});
    workload = graph.Finish({y}).tasks[0].workload;
    inputs = RandomInputs(workload, 1);
  }

  std::span<float> image() { return Floats(inputs[0]); }
  std::span<float> filter(int64_t index) {
    const int64_t size = dims[1] * dims[2] * dims[3];
    return Floats(inputs[1]).subspan(index * size, size);
  }

  // Small whole numbers, whose direct sums are exact.
  void MakeWhole() {
    for (float& value : image()) value = std::round(4 * value);
    const float scale = 2 / std::ranges::max(Floats(inputs[1]));
    for (float& weight : Floats(inputs[1])) weight = std::round(weight * scale);
  }

  void MakeZeroSum(int64_t index) {
    const int64_t taps = dims[2] * dims[3];
    for (int64_t channel = 0; channel < dims[1]; ++channel) {
      const std::span<float> window = filter(index).subspan(channel * taps, taps);
      window[0] -= std::accumulate(window.begin(), window.end(), 0.0F);
    }
  }

  Tensor Expected() const {
    return Execute(workload, {LowerReference(workload, 1)}, target, inputs);
  }
  Tensor Actual(const Schedule& wanted) const {
    const ScheduleSpace space(workload, target);
    return Execute(workload, space.Lower(space.Adapt(wanted).value()), target, inputs);
  }

  Dims dims;
  Workload workload;
  std::vector<Tensor> inputs;
  Target target = HostWithLanes(8, 2);
};

Schedule LargestPatches() {
  return {"winograd",
          1,
          {{"patch_height", 99}, {"patch_width", 99}, {"rows", 5}, {"vectors", 2}, {"block", 2}}};
}

// Judges each run of `count` elements by its own size.
void ExpectRightInRuns(const Tensor& actual, const Tensor& expected, int64_t count) {
  for (int64_t first = 0; first < actual.size(); first += count) {
    const int64_t offset = first * SizeOf(DType::kF32);
    ASSERT_EQ(Compare(DType::kF32, actual.data() + offset, expected.data() + offset, count,
                      ModelTolerance(DType::kF32))
                  .mismatch,
              std::nullopt)
        << "from element " << first;
  }
}

// The elements from `first` on that lie `stride` apart.
std::vector<float> EveryNth(const Tensor& tensor, int64_t first, int64_t stride) {
  const std::vector<float> all = tensor.ToVector<float>();
  std::vector<float> some;
  for (int64_t index = first; index < tensor.size(); index += stride) some.push_back(all[index]);
  return some;
}

TEST(WinogradTest, TheLargestLegalPatchesKeepAMarginOnRectifiedData) {
  for (const Dims& weights : std::vector<Dims>{{16, 8, 3, 3},
                                               {16, 156, 3, 3},
                                               {16, 512, 3, 3},
                                               {16, 2048, 3, 3},
                                               {16, 64, 5, 5},
                                               {16, 1024, 1, 7}}) {
    Convolution conv(24, weights, 0);
    for (float& value : conv.image()) value = std::max(value, 0.0F);
    EXPECT_LT(Compare(conv.Actual(LargestPatches()), conv.Expected()).relative_error,
              0.5 * KernelTolerance(DType::kF32))
        << conv.workload.key;
  }
}

// A sum of whole numbers that comes out whole has nearly always been taken directly.
TEST(WinogradTest, OnlyThePatchesAroundAnOutlierAreRedone) {
  Convolution conv(48, {19, 40, 3, 3}, 1);
  conv.MakeWhole();
  conv.image()[(20 * 48 + 20) * 40] = 1e6;
  const std::vector<float> actual = conv.Actual(LargestPatches()).ToVector<float>();
  int64_t redone = 0;
  for (auto pixel = actual.begin(); pixel != actual.end(); pixel += 19)
    redone += std::all_of(pixel, pixel + 19, [](float sum) { return sum == std::round(sum); });
  EXPECT_GE(redone, 6 * 6);
  EXPECT_LE(redone, 2 * 2 * 8 * 8);
}

TEST(WinogradTest, AnOutlierOfAnySizeLeavesOtherPixelsRight) {
  for (const Dims& weights : std::vector<Dims>{{32, 64, 3, 3}, {32, 24, 5, 5}, {32, 64, 1, 7}}) {
    Convolution conv(36, weights, 1);
    // Outliers that grow by steps, in every position within a patch.
    const std::span<float> image = conv.image();
    float size = 10;
    for (int64_t row = 2; row < 36; row += 11) {
      for (int64_t column = 1; column < 36; column += 11, size *= 3)
        image[(row * 36 + column) * weights[1] + column % 8] = size;
    }
    ExpectRightInRuns(conv.Actual(LargestPatches()), conv.Expected(), 32);
  }
}

TEST(WinogradTest, FiltersThatCancelAnOffsetAreAsExactAsDirectSums) {
  for (const int64_t pad : {0, 1}) {
    Convolution conv(20, {24, 32, 3, 3}, pad);
    conv.MakeWhole();
    for (float& value : conv.image()) value += 1000;
    for (int64_t filter = 0; filter < 24; ++filter) conv.MakeZeroSum(filter);
    ExpectRightInRuns(conv.Actual(LargestPatches()), conv.Expected(), 24);
  }
}

// Filter 3 cancels the offset itself. The others leave a constant, which a bias may take away.
TEST(WinogradTest, EachFilterKeepsWhatVariesBeneathAnOffset) {
  Convolution conv(20, {24, 32, 3, 3}, 0);
  conv.MakeWhole();
  for (float& value : conv.image()) value += 1000;
  conv.MakeZeroSum(3);
  const Tensor actual = conv.Actual(LargestPatches());
  for (const int64_t filter : {3, 20})
    EXPECT_EQ(EveryNth(actual, filter, 24), EveryNth(conv.Expected(), filter, 24));
}

// In the top row it meets only padding.
TEST(WinogradTest, AHugeWeightLeavesTheOtherTapsTheirSay) {
  Convolution conv(12, {16, 32, 3, 3}, 1);
  conv.MakeWhole();
  conv.filter(5)[0] = 1e8;
  std::vector<float> actual = EveryNth(conv.Actual(LargestPatches()), 5, 16);
  std::vector<float> expected = EveryNth(conv.Expected(), 5, 16);
  actual.resize(12);
  expected.resize(12);
  EXPECT_EQ(actual, expected);
}

TEST(WinogradTest, InputsNearTheLargestFloatDoNotOverflow) {
  Convolution conv(12, {16, 8, 3, 3}, 1);
  for (float& value : conv.image()) value *= 3e37F;
  EXPECT_EQ(Compare(conv.Actual(LargestPatches()), conv.Expected()).mismatch, std::nullopt);
}

class WinogradLanesTest : public testing::TestWithParam<int> {};
INSTANTIATE_TEST_SUITE_P(Lanes, WinogradLanesTest, testing::Values(4, 8, 16),
                         testing::PrintToStringParamName());

TEST_P(WinogradLanesTest, AValueThatIsNotFiniteReachesOnlyTheOutputsThatReadIt) {
  const auto target = [&] { return HostWithLanes(GetParam(), static_cast<int>(Draw(1, 3))); };
  const auto check = [](const Workload& workload, const Program& program, const Target& on,
                        const std::string& name) {
    std::vector<Tensor> inputs = RandomInputs(workload, 1);
    const std::span<float> values = Floats(inputs[Draw(0, 3) == 0 ? 1 : 0]);
    values[Draw(0, std::ssize(values) - 1)] = DrawFrom<float>({HUGE_VALF, -HUGE_VALF, NAN});
    const Tensor expected = Execute(workload, {LowerReference(workload, 1)}, on, inputs);
    const auto mismatch = Compare(Execute(workload, program, on, inputs), expected).mismatch;
    Check(!mismatch, workload.key + "\n" + name + "\n" + mismatch.value_or(""));
  };
  EXPECT_GE(ForDrawnSchedules("winograd", 12, DrawSlidingConv, target, check), 6);
}

}  // namespace
}  // namespace tunesmith
