#include "search/search.h"

#include <gtest/gtest.h>

#include <cmath>
#include <set>

#include "compiler/targets.h"
#include "tests/harness/test_graph.h"

namespace tunesmith {
namespace {

ScheduleSpace DenseSpace(int64_t size) {
  return {DenseModel(size, size, size).tasks[0].workload, ResolveTarget("cpu:znver3")};
}

TEST(SearchTest, StartsAtTheFallbackAndRepeatsWithItsSeed) {
  const ScheduleSpace space = DenseSpace(256);
  const std::vector<Schedule> proposals = Search(space, 1).Propose(10);
  EXPECT_EQ(proposals[0], space.fallback());
  EXPECT_EQ(proposals, Search(space, 1).Propose(10));
  EXPECT_NE(proposals, Search(space, 2).Propose(10));
}

TEST(SearchTest, ASmallSpaceRunsOutWithoutRepeats) {
  const ScheduleSpace space = DenseSpace(2);
  const std::vector<Schedule> proposals = Search(space, 1).Propose(1000);
  EXPECT_LT(proposals.size(), 1000);
  EXPECT_EQ(std::set(proposals.begin(), proposals.end()).size(), proposals.size());
}

TEST(SearchTest, FollowsMeasurementsWhereTheEstimateIsWrong) {
  const ScheduleSpace space = DenseSpace(256);
  const auto cost = [](const Schedule& schedule) {
    if (schedule.sketch != "contraction") return 100.0;
    const auto off = [&](const char* name, double best) {
      return std::abs(std::log2(static_cast<double>(schedule.decisions.at(name)) / best));
    };
    return 1 + off("rows", 3) + off("slice", 64) + off("unroll", 1);
  };
  Search search(space, 1);
  for (int round = 0; round < 40; ++round) {
    for (const Schedule& schedule : search.Propose(8)) search.Observe(schedule, cost(schedule));
  }
  EXPECT_GT(cost(space.fallback()), 2);
  EXPECT_EQ(search.Best(1)[0].first, 1);
}

}  // namespace
}  // namespace tunesmith
