#include <gmock/gmock.h>

#include <regex>

#include "compiler/from_key.h"
#include "support/key_summary.h"
#include "tests/harness/test_graph.h"

namespace tunesmith {
namespace {

using testing::AllOf;
using testing::Contains;
using testing::HasSubstr;

std::string KeyFor(std::string_view text, Passes passes = Passes::kForCpus) {
  return WorkloadOfText(text, passes).key;
}

ValueRef Conv(TestGraph& graph, const ValueRef& x, const Dims& weights,
              const Attributes& attributes = {}) {
  return graph.Apply("Conv",
                     {x, graph.Weights(weights, x->dtype), graph.Weights({weights[0]}, x->dtype)},
                     attributes);
}

TEST(ShortFormTest, AConvolutionHasTheKeyOfOneWithinANetwork) {
  for (const Passes passes : {Passes::kForCpus, Passes::kForGpus}) {
    for (const DType dtype : {DType::kF32, DType::kF16}) {
      TestGraph graph;
      const ValueRef first = graph.Apply("Relu", {Conv(graph, graph.Input({1, 3, 20, 20}, dtype),
                                                       {16, 3, 3, 3}, {{"strides", Dims{2, 2}}})});
      const ValueRef second =
          Conv(graph, first, {16, 1, 3, 3},
               {{"group", int64_t{16}}, {"pads", Dims(4, 2)}, {"dilations", Dims{2, 2}}});
      const ValueRef third = graph.Apply(
          "HardSwish",
          {Conv(graph, second, {8, 4, 1, 3}, {{"group", int64_t{4}}, {"pads", Dims{0, 1, 0, 1}}})});
      const std::vector<std::string> keys =
          KeysOf(graph.Finish({Conv(graph, third, {8, 8, 1, 1})}, passes));
      const auto key_for = [&](std::string_view form) {
        return KeyFor(fmt::format("{} {}", form, Name(dtype)), passes);
      };
      // The model's own input is as its file states it.
      if (dtype == DType::kF32) {
        EXPECT_THAT(keys, Contains(key_for("conv 1x3x20x20 16x3x3x3 stride=2 bias relu")));
      }
      EXPECT_THAT(keys,
                  Contains(key_for("conv 1x16x9x9 16x1x3x3 depthwise dilation=2 pad=same bias")));
      EXPECT_THAT(keys, Contains(key_for("Conv2d 1x16x9x9 8x4x1x3 padding=0,1 bias hardswish")));
    }
  }
}

TEST(ShortFormTest, EachSpellingHasItsKey) {
  const std::pair<std::string_view, std::string_view> cases[] = {
      {"dense 128x768x3072 bias gelu",
       "matmul(f32[128,768], const f32[768,3072]) add(%0, const f32[3072]) gelu(%1) -> "
       "f32[128,3072]"},
      {"matmul m=128 k=768 n=3072", "matmul(f32[128,768], const f32[768,3072]) -> f32[128,3072]"},
      {"linear 1x8x32 16x32 transpose_b silu tf32",
       "matmul(f32[1,8,32], const f32[16,32]; transpose_b) sigmoid(%0) mul(%0, %1) -> f32[1,8,16] "
       "tf32"},
      {"matmul 2x8x4 2x4x8 dtype=f64", "matmul(f64[2,8,4], f64[2,4,8]) -> f64[2,8,8]"},
      {"dense 1x64x16 int4",
       "coded_matmul(f32[1,64], const u8[16,2,16], const f32[16,2]; bits=4 zero=8) -> f32[1,16]"},
      {"conv 1x8x6x6 8x8x3x3 pad=1 bias int8",
       "conv(u8[1,8,6,6]:nhwc, const i8[8,8,3,3], const u8[]; strides=1,1 dilations=1,1 "
       "pads=1,1,1,1 groups=1) add(%0, const i32[8,1,1]) "
       "dequantize(%1, const f32[8,1,1]) quantize(%2, const u8[]) -> u8[1,8,6,6]:nhwc"},
      {"conv 1x8x6 8x8x1 residual relu6",
       "conv(f32[1,8,6]:nwc, const f32[8,8,1]; strides=1 dilations=1 pads=0,0 groups=1) add(%0, "
       "f32[1,8,6]:nwc) "
       "at_least(%1, const f32[]) at_most(%2, const f32[]) -> f32[1,8,6]:nwc"},
  };
  for (const auto& [form, key] : cases) EXPECT_EQ(KeyFor(form), key);
}

constexpr char kKey[] =
    "conv(f32[1,16,8,8]:nhwc, const f32[16,16,3,3]; strides=1,1 dilations=1,1 pads=1,1,1,1 "
    "groups=1) "
    "add(%0, const f32[16,1,1]) add(%1, f32[1,16,8,8]:nhwc) relu(%2) -> f32[1,16,8,8]:nhwc";

TEST(ShortFormTest, ABriefKeyOfALayerIsOne) { EXPECT_EQ(KeyFor(BriefKey(kKey)), kKey); }

TEST(ShortFormTest, APastedKeyMayBeQuotedOrWrapped) {
  const std::string key = kKey;
  EXPECT_EQ(KeyFor("  '" + key + "'\r\n"), key);
  EXPECT_EQ(KeyFor("\"" + std::regex_replace(key, std::regex(" "), "\r\n    ") + "\""), key);
  for (const size_t width : {7, 23, 40, 47}) {
    std::string wrapped;
    for (size_t start = 0; start < key.size(); start += width)
      wrapped += key.substr(start, width) + "\n";
    EXPECT_EQ(KeyFor(wrapped), key);
    if (width > 7) {
      EXPECT_EQ(KeyFor(std::regex_replace(wrapped, std::regex(" ?\n ?"), "\n")), key);
    }
  }
}

TEST(ShortFormTest, ABadOneIsAUsageErrorThatShowsTheForms) {
  const std::pair<std::string_view, std::string_view> cases[] = {
      {"", "neither dense nor conv"},
      {"softmax [1,10] axes=1", "--json"},
      {"matmul [8,4] [4,8] +softmax axes=1 +matmul [8,4]", "--json"},
      {"dense 128x768", "three sizes"},
      {"dense 128x0x4", "numbers from 1 on"},
      {"dense 4x4x4 stride=2", "no use for \"strides\""},
      {"dense 4x4x4 rleu", "\"rleu\" is unknown"},
      {"dense 4x4x4 dtype=int32", "no type of a layer"},
      {"dense 4x4 5x4", "cannot multiply"},
      {"conv 1x8x9x9", "shapes of an input and of weights"},
      {"conv 1x8x9x9 4x3x3x3", "8 channels"},
      {"conv 1x8x9x9 4x8x3x3 stride=1,2,3", "strides is [1, 2, 3]"},
      {"conv 1x8x9x9 4x8x3x3 int4", "int4 is for a matrix"},
  };
  for (const auto& [text, cause] : cases) {
    EXPECT_THAT([&] { KeyFor(text); },
                testing::Throws<UserError>(
                    AllOf(testing::Property(&UserError::status, Status::kUsage),
                          testing::Property(&UserError::what,
                                            AllOf(HasSubstr(cause), HasSubstr("dense MxKxN"))))))
        << text;
  }
}

TEST(ShortFormTest, WeightsPastTheLimitAreNeverMade) {
  EXPECT_THAT([] { KeyFor("dense 1x1000000x1000000"); },
              testing::ThrowsMessage<UserError>(HasSubstr("the limit is 8 GiB")));
}

}  // namespace
}  // namespace tunesmith
