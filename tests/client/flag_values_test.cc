#include "client/flags/flag_values.h"

#include <gtest/gtest.h>

namespace tunesmith {
namespace {

TEST(FlagValuesTest, ShapesAreReadAsPeopleWriteThem) {
  for (const std::string shape : {"1x3x8", "1X3X8", "1,3,8", "[1, 3, 8]", "(1, 3, 8)"}) {
    EXPECT_EQ(ParseShapeFlags({"a=b:0=" + shape}, {}).by_input.at("a=b:0"), (Dims{1, 3, 8}));
  }
  EXPECT_EQ(ParseShapeFlags({"4x2"}, {}).by_input.at(""), (Dims{4, 2}));
  EXPECT_EQ(ParseShapeFlags({"x=[]"}, {}).by_input.at("x"), Dims());
  for (const char* bad : {"x=", "x=1xx3", "x=-1x3", "x=?x3", "x=1.5", "x=99999999999999999999"}) {
    EXPECT_THROW(ParseShapeFlags({bad}, {}), UserError) << bad;
  }
}

TEST(FlagValuesTest, ADimensionHasOneSize) {
  EXPECT_EQ(ParseShapeFlags({}, {"batch=8", "batch=8"}).by_dimension.at("batch"), 8);
  EXPECT_THROW(ParseShapeFlags({}, {"batch=1,8"}), UserError);
  EXPECT_THROW(ParseShapeFlags({}, {"batch=1", "batch=8"}), UserError);
  EXPECT_THROW(ParseShapeFlags({}, {"batch="}), UserError);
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
