#include <gmock/gmock.h>

#include "client/report/axis.h"
#include "client/report/history.h"
#include "client/report/html.h"
#include "support/timestamp.h"
#include "tests/tunedb/fixture.h"

namespace tunesmith {
namespace {

using testing::DoubleEq;
using testing::DoubleNear;
using testing::ElementsAre;
using testing::FieldsAre;

TEST(HtmlTest, TextIsEscapedOnceAndMarkupNotAtAll) {
  const Html inner("<b title=\"{0}\">{0}</b>", std::string("{}<'\"&\xff\n"));
  const std::string text = "{}&lt;&apos;&quot;&amp;\xEF\xBF\xBD\\x0a";
  EXPECT_EQ(Html("{}{:.1f}", inner, 0.26).source(),
            "<b title=\"" + text + "\">" + text + "</b>0.3");
}

TEST(AxisTest, TicksAreRoundAndCoverTheValues) {
  EXPECT_THAT(ChartAxis::Linear("", 3, 11).ticks, ElementsAre(2, 4, 6, 8, 10, 12));
  EXPECT_THAT(ChartAxis::Linear("", 0, 0).ticks, ElementsAre(0, 1));
  const ChartAxis axis = ChartAxis::Logarithmic("", 3, 50);
  EXPECT_THAT(axis.ticks, ElementsAre(1, 10, 100));
  EXPECT_THAT(axis.Fraction(10), DoubleEq(0.5));
}

TEST(TimestampTest, OnlyTheOneFormIsRead) {
  EXPECT_EQ(ParseTimestamp("1970-01-02T00:00:01.500Z"), 86401.5);
  for (const char* text : {"", "1970-01-02T00:00:01Z", "1970-13-02T00:00:01.500Z",
                           "1970-01-02 00:00:01.500Z", "1970-01-02T00:00:01.500Z "}) {
    EXPECT_EQ(ParseTimestamp(text), std::nullopt) << text;
  }
}

TEST(HistoryTest, LatencyFollowsTheConfirmedWinnersAndPausesDoNotCount) {
  // Each anchor takes 1 ms.
  const auto at = [](const char* time, int choice, double ratio, Timing timing) {
    Trial trial = MakeTrial(choice, ratio, timing);
    trial.measurement.seconds = 1e-3 * ratio;
    trial.created_at = fmt::format("2026-01-01T{}.000Z", time);
    return trial;
  };
  const std::vector<Milestone> history = ReplayTuning({
      {2,
       {at("00:00:00", 0, 1, kLong), at("00:00:02", 1, 0.1, kBrief),
        at("00:00:03", 1, 0.5, kLong)}},
      {1,
       {at("00:00:01", 0, 1, kLong), at("09:00:00", 1, 2, kBrief), at("09:00:04", 2, 0.8, kLong)}},
      {1, {}},
  });
  const auto is = [](double seconds, double ms) {
    return FieldsAre(seconds, DoubleNear(ms * 1e-3, 1e-12));
  };
  EXPECT_THAT(history, ElementsAre(is(0, 3), is(3, 2), is(7, 1.8), is(7, 1.8)));

  // The anchor's own timing in the model is no step back to the untuned latency.
  EXPECT_THAT(ReplayTuning({{1,
                             {at("00:00:00", 0, 1, kLong), at("00:00:01", 1, 0.5, kLong),
                              at("00:00:02", 0, 1, kInModel), at("00:00:02", 1, 0.6, kInModel)}}}),
              ElementsAre(is(0, 1), is(1, 0.5), is(2, 0.6), is(2, 0.6)));
}

}  // namespace
}  // namespace tunesmith
