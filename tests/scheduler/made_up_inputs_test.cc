#include "scheduler/made_up_inputs.h"

#include <gmock/gmock.h>

#include <algorithm>

namespace tunesmith {
namespace {

using testing::Each;
using testing::ElementsAre;

int64_t Most(const Tensor& tensor) { return std::ranges::max(tensor.ToVector<int64_t>()); }

TEST(MadeUpInputsTest, EachInputIsAsTellingAsTheModelAllows) {
  const std::vector<Tensor> inputs =
      MakeUpInputs({{"input_ids", DType::kI64, {2, 64}},
                    {"token_type_ids", DType::kI64, {2, 64}},
                    {"attention_mask", DType::kI32, {2, 64}},
                    {"position_ids", DType::kI64, {2, 3}}},
                   [](const std::vector<Tensor>& tried) { return Most(tried[1]) < 2; });
  EXPECT_GT(Most(inputs[0]), 50);
  EXPECT_EQ(Most(inputs[1]), 1);
  EXPECT_THAT(inputs[2].ToVector<int64_t>(), Each(1));
  EXPECT_THAT(inputs[3].ToVector<int64_t>(), ElementsAre(0, 1, 2, 0, 1, 2));
}

TEST(MadeUpInputsTest, ALengthIsThatOfTheAxisThatTheModelTakesItFor) {
  const std::vector<Tensor> inputs =
      MakeUpInputs({{"audio", DType::kF32, {2, 50, 80}}, {"n", DType::kI32, {2}}},
                   [](const std::vector<Tensor>& tried) { return Most(tried[1]) <= 50; });
  EXPECT_THAT(inputs[1].ToVector<int64_t>(), ElementsAre(50, 50));
}

TEST(MadeUpInputsTest, SizesAndPaddingAreNeitherLengthsNorTokens) {
  for (const Dims& image : {Dims{1, 4, 100, 100}, Dims{4, 3, 100, 100}, Dims{8, 3, 100, 100}}) {
    const std::vector<Tensor> inputs = MakeUpInputs(
        {{"x", DType::kF32, image}, {"sizes", DType::kI64, {4}}, {"pads", DType::kI64, {8}}},
        [](const std::vector<Tensor>&) { return true; });
    EXPECT_THAT(inputs[1].ToVector<int64_t>(), Each(1));
    EXPECT_THAT(inputs[2].ToVector<int64_t>(), Each(1));
  }
}

TEST(MadeUpInputsTest, AModelOfFloatsIsNotRunToChooseThem) {
  MakeUpInputs({{"image", DType::kF32, {1, 3, 8, 8}}}, [](const std::vector<Tensor>&) {
    ADD_FAILURE();
    return true;
  });
}

}  // namespace
}  // namespace tunesmith
