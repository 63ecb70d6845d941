#include "search/search.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "compiler/targets.h"
#include "search/cost_model.h"
#include "tests/harness/test_graph.h"

namespace tunesmith {
namespace {

ScheduleSpace DenseSpace(int64_t size) {
  Workload workload = DenseModel(size, size, size).tasks[0].workload;
  workload.numerics.may_transform = false;
  return {workload, ResolveTarget("cpu:znver3")};
}

// A machine that the estimate knows nothing of.
double TrueCost(const Schedule& schedule) {
  if (schedule.sketch != "contraction") return 100.0;
  const auto off = [&](const char* name, double best) {
    return std::abs(std::log2(static_cast<double>(schedule.decisions.at(name)) / best));
  };
  return 1 + off("rows", 3) + off("slice", 64) + off("unroll", 1);
}

TEST(SearchTest, StartsAtTheFallbackAndRepeatsWithItsSeed) {
  const ScheduleSpace space = DenseSpace(256);
  const std::vector<Schedule> proposals = Search(space, {.seed = 1}).Propose(10);
  EXPECT_EQ(proposals[0], space.fallback());
  EXPECT_EQ(proposals, Search(space, {.seed = 1}).Propose(10));
  EXPECT_NE(proposals, Search(space, {.seed = 2}).Propose(10));
}

TEST(SearchTest, ASmallSpaceRunsOutWithoutRepeats) {
  const ScheduleSpace space = DenseSpace(2);
  const std::vector<Schedule> proposals = Search(space, {.seed = 1}).Propose(1000);
  EXPECT_LT(proposals.size(), 1000);
  EXPECT_EQ(std::set(proposals.begin(), proposals.end()).size(), proposals.size());
}

TEST(SearchTest, FollowsMeasurementsWhereTheEstimateIsWrong) {
  const ScheduleSpace space = DenseSpace(256);
  Search search(space, {.seed = 1});
  for (int round = 0; round < 20; ++round) {
    const auto phase = round < 12 ? Search::Phase::kExplore : Search::Phase::kDescend;
    for (const Schedule& schedule : search.Propose(8, phase))
      search.Observe(schedule, TrueCost(schedule));
  }
  EXPECT_GT(TrueCost(space.fallback()), 2);
  EXPECT_EQ(search.Best(1)[0].first, 1);
}

TEST(SearchTest, ASketchThatIsNearlyAsFastGetsMoreTrialsWhateverIsPredicted) {
  const ScheduleSpace space = DenseSpace(256);
  const auto trials_after = [&](double cost) {
    Search search(space, {.seed = 1});
    search.Observe(space.fallback(), 1);
    search.Observe(space.Adapt({"stages"}).value(), cost);
    return std::ranges::count(search.Propose(8, Search::Phase::kDescend), "stages",
                              &Schedule::sketch);
  };
  EXPECT_GE(trials_after(1.05), 1);
  EXPECT_EQ(trials_after(1.5), 0);
}

TEST(SearchTest, HintsComeFirstButRandomSearchHeedsNothing) {
  const ScheduleSpace space = DenseSpace(256);
  const Schedule hint = space.Neighbours(space.fallback()).at(0);
  EXPECT_EQ(Search(space, {.hints = {hint}}).Propose(2).at(1), hint);
  Search blind(space, {.strategy = Strategy::kRandom});
  Search told(space, {.strategy = Strategy::kRandom, .hints = {hint}});
  told.Observe(space.fallback(), 0.1);
  blind.Observe(space.fallback(), 9);
  EXPECT_EQ(blind.Propose(20), told.Propose(20));
}

// The machine runs at another pace for each workload, which the ratios hide.
TEST(CostModelTest, CarriesWhatTheEstimateMissesOverToAnotherWorkload) {
  const auto slowdown = [](const Schedule& schedule) {
    return schedule.decisions.at("unroll") == 8 ? 1.5 : 1.0;
  };
  const auto key = [](int64_t size) {
    return Key{DenseModel(size, size, size).tasks[0].workload.key, "cpu:znver3"};
  };
  const ScheduleSpace other = DenseSpace(192);
  Schedule plain = other.fallback();
  Schedule unrolled = plain;
  plain.decisions["unroll"] = 2;
  unrolled.decisions["unroll"] = 8;
  const std::vector<CostModel::Question> questions = {{&plain, 1.1}, {&unrolled, 1}};

  CostModel model;
  EXPECT_EQ(model.Predict(key(192), questions), (std::vector<double>{1.1, 1}));
  Random random;
  for (const int64_t size : {128, 256}) {
    const ScheduleSpace space = DenseSpace(size);
    const Schedule& anchor = space.fallback();
    for (int index = 0; index < 150; ++index) {
      const Schedule schedule =
          index == 0 ? anchor : space.Mutate(space.Mutate(anchor, random), random);
      const double estimate = space.EstimateCycles(schedule);
      const double ratio =
          estimate * slowdown(schedule) / (space.EstimateCycles(anchor) * slowdown(anchor));
      model.Learn({.key = key(size),
                   .schedule = schedule,
                   .anchor = anchor,
                   .measurement = {.seconds = ratio * static_cast<double>(size), .ratio = ratio},
                   .estimate = estimate});
    }
  }
  const std::vector<double> costs = model.Predict(key(192), questions);
  EXPECT_NEAR(costs[1] / costs[0], 1.5 / 1.1, 0.1);
}

}  // namespace
}  // namespace tunesmith
