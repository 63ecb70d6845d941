#include <gmock/gmock.h>

#include <cmath>

#include "support/key_summary.h"

namespace tunesmith {
namespace {

using testing::ElementsAre;
using testing::Optional;

constexpr char kConv[] =
    "conv(f32[1,8,9,9]:nhwc, const f32[16,8,3,3]; strides=11,11 dilations=1,1 pads=0,0,0,0 "
    "groups=1)";

std::string ConvThen(std::string_view rest) {
  return fmt::format("{}{} -> f32[1,16,1,1]", kConv, rest);
}

TEST(KeyTextTest, ItGivesBackTheStructureThatPrintedIt) {
  using enum OpAttribute::Spelling;
  const std::vector<int64_t> dims = {2, 3};
  const WorkloadKey key{
      .operations = {OperationOn(2, "matmul", {Flag("transpose_b"), Flag("unset", false)}),
                     {"cell",
                      {{"alpha", 0.2F},
                       {"beta", 1.0},
                       {"on", true},
                       {"to", DType::kF16},
                       {"none", std::vector<int64_t>()},
                       {"of", dims, kBracketed},
                       {"elu", std::vector<float>{0.5, 0}, kColons}},
                      {{true, 0}}}},
      .inputs = {{.shape = ToLiterals(dims),
                  .order = TensorType::Order::kStrided,
                  .strides = ToLiterals(std::vector<int64_t>{1, 2})},
                 {.constant = true, .dtype = DType::kBF16}},
      .results = {{.shape = ToLiterals(std::vector<int64_t>{1, 2, 3}),
                   .order = TensorType::Order::kChannelsLast}},
      .numerics = {.may_transform = false}};
  EXPECT_EQ(ToString(key),
            "matmul(f32[2,3]:strides[1,2], const bf16[]; transpose_b) cell(%0; alpha=0.2 beta=1 "
            "on=true to=f16 none= of=[2, 3] elu:0.5:0) -> f32[1,2,3]:nwc no_winograd");
  EXPECT_TRUE(ParseWorkloadKey(ToString(key)) == key);
}

TEST(KeyTextTest, Tf32ComesLast) {
  for (const std::string start :
       {"relu(f32[2])", "relu(f32[2]) -> f32[2]", "relu(f32[2]) no_winograd"}) {
    const WorkloadKey key = ParseWorkloadKey(start + " tf32").value();
    EXPECT_TRUE(key.numerics.may_use_tf32);
    EXPECT_EQ(ToString(key), start + " tf32");
    EXPECT_FALSE(ParseWorkloadKey(start).value().numerics.may_use_tf32);
  }
}

TEST(KeyTextTest, AttributesHaveTypes) {
  const OpAttributes attributes =
      ParseWorkloadKey("slice(f32[(n0+1),4]; starts=min(n0, 2),0 steps=1,-1 to=-inf) -> f32[n1,4]")
          .value()
          .operations[0]
          .attributes;
  EXPECT_THAT(attributes.Integers("steps"), Optional(ElementsAre(1, -1)));
  EXPECT_EQ(attributes.Integers("starts"), std::nullopt);
  EXPECT_EQ(std::get<std::string>(attributes.Find("starts")->items[0]), "min(n0, 2)");
  EXPECT_EQ(std::get<double>(attributes.Find("to")->items[0]), -HUGE_VAL);
  EXPECT_FALSE(attributes.Has("start"));
}

TEST(KeyTextTest, WhatNoKeyPrintsIsNoKey) {
  for (const char* text :
       {"", "top_k", "f(1,2)", "f(f33[1])", "f(f32[1]:nhwc)", "f(f32[1]:strides[])", "f(%0)",
        "f() g(%1)", "f() g(%99999999999999999999)", "f(f32[1,,2])", "f(; )", "f() -> ", "f() ",
        "f(f32[(1]) -> f32[1]", "f() -> f32[1] fast"}) {
    EXPECT_FALSE(ParseWorkloadKey(text)) << text;
    EXPECT_EQ(BriefKey(text), text);
  }
}

TEST(KeyTextTest, NoDamageMakesAKeyPassForAnother) {
  const std::string whole = ConvThen(" softmax(%0; axes=1) add(%1, const f32[1]:strides[0])");
  for (size_t at = 0; at < whole.size(); ++at) {
    for (const char* put : {"", " ", "(", ")", "[", "]", ",", ":", "%", "#", "9", "\xff"}) {
      const std::string text = std::string(whole).replace(at, 1, put);
      const std::optional<WorkloadKey> key = ParseWorkloadKey(text);
      EXPECT_EQ(key == ParseWorkloadKey(whole), text == whole) << text;
      EXPECT_FALSE(BriefKey(text).empty());
    }
  }
}

TEST(KeyTextTest, AnyTextHasAFamily) {
  EXPECT_EQ(FamilyOf("add(%0, f32[16,1]; a=0.5)").name, "add(%0, f32[#,#]; a=#.#)");
  EXPECT_THAT(FamilyOf("add(%0, f32[16,1])").numbers, ElementsAre(16, 1));
  EXPECT_EQ(FamilyOf("#12").name, "#");
}

TEST(KeySummaryTest, OnlyElementwiseOperationsCountAsFusion) {
  const std::string chain = ConvThen(" relu(%0) matmul(%1, const f32[1,4])");
  EXPECT_TRUE(SameMainWork(ConvThen(""), ConvThen(" add(%0, f32[1]) relu(%1)")));
  EXPECT_TRUE(SameMainWork(chain, ConvThen(" matmul(%0, const f32[1,4]) abs(%1)")));
  EXPECT_FALSE(SameMainWork(chain, ConvThen(" relu(%0)")));
  EXPECT_FALSE(SameMainWork(chain, ConvThen(" relu(%0) matmul(%1, const f32[1,8])")));
  EXPECT_FALSE(SameMainWork(ConvThen(""), ConvThen(" softmax(%0; axes=1)")));
  EXPECT_FALSE(SameMainWork(ConvThen(""), ConvThen(" damaged")));
}

TEST(KeySummaryTest, ABriefKeyShowsEachMainOperation) {
  EXPECT_EQ(BriefKey(ConvThen(" add(%0, f32[1]) softmax(%1; axes=1) matmul(%2, f32[1,4])")),
            "conv [1,8,9,9] [16,8,3,3] strides=11,11 +add +softmax axes=1 +matmul [1,4]");
}

}  // namespace
}  // namespace tunesmith
