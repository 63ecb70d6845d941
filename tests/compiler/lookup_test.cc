#include <gtest/gtest.h>

#include "compiler/choose_schedules.h"
#include "compiler/targets.h"
#include "tests/harness/test_graph.h"

namespace tunesmith {
namespace {

TEST(TargetTest, EverySpellingHasOneCanonicalName) {
  for (const char* spelling : {"cpu:x86-64-v3", "CPU:X86_64_V3", "x86-64-v3", "cpu:avx2"}) {
    EXPECT_EQ(ResolveTarget(spelling).name, "cpu:x86-64-v3");
  }
  EXPECT_EQ(ResolveTarget("cpu:skx").name, "cpu:skylake-avx512");
  EXPECT_EQ(ResolveTarget("cpu:native").name, ResolveTarget("cpu").name);
  EXPECT_EQ(ResolveTarget(ResolveTarget("cpu").name).isa, ResolveTarget("cpu").isa);
  EXPECT_THROW(ResolveTarget("cpu:"), UserError);
  EXPECT_THROW(ResolveTarget("cpu:k8"), UserError);
}

TEST(TargetTest, VectorsFollowFromTheName) {
  EXPECT_EQ(ResolveTarget("cpu:znver3").lanes, 8);
  EXPECT_EQ(ResolveTarget("cpu:znver3").registers, 16);
  EXPECT_EQ(ResolveTarget("cpu:znver4").lanes, 16);
  EXPECT_EQ(ResolveTarget("cpu:neoverse-n1").lanes, 4);
  EXPECT_EQ(ResolveTarget("cpu:neoverse-n1").registers, 32);
}

class ChooseScheduleTest : public testing::Test {
 protected:
  ChosenSchedule Choose(const std::vector<Record>& records) const {
    return ChooseSchedule(space, key, records, faulty);
  }
  void Blame(const Schedule& schedule, Outcome outcome) {
    faulty.Add({.schedule = schedule, .measurement = {outcome}});
  }

  Target target = ResolveTarget("cpu:znver3");
  Model model = DenseModel(64, 128, 96);
  ScheduleSpace space{model.tasks[0].workload, target};
  Key key = KeyFor(model.tasks[0].workload, target);
  FaultyCode faulty{space, target};
};

TEST_F(ChooseScheduleTest, AnExactRecordIsTakenEvenIfTheEstimateDislikesIt) {
  const Schedule slow = space.Adapt({"stages"}).value();
  const ChosenSchedule chosen = Choose({{key, slow}});
  EXPECT_EQ(chosen.source, Source::kTuned);
  EXPECT_EQ(chosen.schedule, slow);
}

TEST_F(ChooseScheduleTest, AMissNamesTheFieldThatDiffered) {
  const ChosenSchedule chosen = Choose({{{key.workload, key.target, 8}, space.fallback()}});
  EXPECT_EQ(chosen.source, Source::kNearest);
  EXPECT_EQ(chosen.miss, "tuned for 8 threads, not 1");
}

TEST_F(ChooseScheduleTest, ARecordOfAnotherSketchVersionIsOnlyAGuess) {
  Schedule old = space.fallback();
  --old.version;
  const ChosenSchedule chosen = Choose({{key, old}});
  EXPECT_EQ(chosen.source, Source::kNearest);
  EXPECT_EQ(chosen.schedule, space.fallback());
}

TEST_F(ChooseScheduleTest, ANearRecordThatFitsBadlyLosesToTheFallback) {
  const ChosenSchedule chosen =
      Choose({{{"another", key.target, 1}, space.Adapt({"stages"}).value()}});
  EXPECT_EQ(chosen.source, Source::kFallback);
  EXPECT_EQ(chosen.schedule, space.fallback());
}

TEST_F(ChooseScheduleTest, AnotherFusionOverrulesTheEstimateOnlyIfMeasuredHere) {
  const Schedule slow = space.Adapt({"stages"}).value();
  Key other = key;
  other.workload = std::string(FirstOperation(key.workload)) + " abs(%0) -> f32[64,96]";
  const ChosenSchedule chosen = Choose({{other, slow}});
  EXPECT_EQ(chosen.source, Source::kNearest);
  EXPECT_EQ(chosen.schedule, slow);
  EXPECT_EQ(chosen.miss, "tuned for another fusion");
  other.threads = 8;
  EXPECT_EQ(Choose({{other, slow}}).source, Source::kFallback);
}

}  // namespace
}  // namespace tunesmith
