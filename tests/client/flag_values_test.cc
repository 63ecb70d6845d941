#include "client/flags/flag_values.h"

#include <gtest/gtest.h>

namespace tunesmith {
namespace {

TEST(FlagValuesTest, ShapesAreReadAsPeopleWriteThem) {
  for (const std::string shape : {"1x3x8", "1X3X8", "1,3,8", "[1, 3, 8]", "(1, 3, 8)"}) {
    EXPECT_EQ(ParseShapeFlags({"a=b:0=" + shape}, {}).by_input.at("a=b:0"), Exactly({1, 3, 8}));
  }
  EXPECT_EQ(ParseShapeFlags({"4x2"}, {}).by_input.at(""), Exactly({4, 2}));
  EXPECT_EQ(ParseShapeFlags({"x=[]"}, {}).by_input.at("x"), ShapeWish());
  for (const char* bad :
       {"x=", "x=1xx3", "x=-1x3", "x=?x3", "x=1.5", "x=8..1", "x=1..", "x=99999999999999999999"}) {
    EXPECT_THROW(ParseShapeFlags({bad}, {}), UserError) << bad;
  }
}

TEST(FlagValuesTest, ADimensionIsASizeARangeOrAList) {
  const auto read = [](const std::vector<std::string>& flags) {
    return ToString(ParseShapeFlags({}, flags).by_dimension.at("n"));
  };
  EXPECT_EQ(read({"n=8", "n=8"}), "8");
  EXPECT_EQ(read({"n=0..512"}), "0..512");
  EXPECT_EQ(read({"n=128, 16,384"}), "16,128,384");
  EXPECT_EQ(ToString(ParseShapeFlags({"x=[1..8, 3]"}, {}).by_input.at("x")), "1..8x3");
  EXPECT_THROW(read({"n=1", "n=8"}), UserError);
  for (const char* bad :
       {"n=", "n=..8", "n=9..8", "n=1..4,8", "n=1..3000000000", "n=1,2,3,4,5,6,7,8,9"})
    EXPECT_THROW(read({bad}), UserError) << bad;
}

TEST(FlagValuesTest, DurationsHaveUnits) {
  EXPECT_EQ(ParseDuration("90"), 90);
  EXPECT_EQ(ParseDuration("10m"), 600);
  EXPECT_EQ(ParseDuration("1.5h"), 5400);
  EXPECT_EQ(ParseDuration("1h30min15s"), 5415);
  for (const char* bad : {"", "0", "-1s", "soon", "10x", "1h30", "inf", "nan"})
    EXPECT_THROW(ParseDuration(bad), UserError) << bad;
}

}  // namespace
}  // namespace tunesmith
