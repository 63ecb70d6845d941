#include <gtest/gtest.h>

#include <map>

#include "compiler/choose_schedules.h"
#include "compiler/jobs.h"
#include "compiler/targets.h"
#include "support/processor.h"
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

TEST(TargetTest, FeaturesFollowFromTheName) {
  for (const char* name : {"ivybridge", "x86-64-v3", "znver3", "aarch64"})
    EXPECT_EQ(ResolveTarget(name).features, kHalfConversion) << name;
  for (const char* name : {"x86-64-v2", "sandybridge"})
    EXPECT_EQ(ResolveTarget(name).features, 0) << name;
  for (const char* name : {"cascadelake", "alderlake"})
    EXPECT_EQ(ResolveTarget(name).features, kHalfConversion | kByteDots) << name;
  EXPECT_EQ(ResolveTarget("neoverse-n1").features, kHalfConversion | kSignedByteDots);
}

TEST(TargetTest, AWorkerKnowsAProcessorAsTheCompilerDoes) {
  for (const auto& [name, isa, extras] : KnownProcessors()) {
    EXPECT_EQ(ResolveTarget(name).isa, isa) << name;
    EXPECT_EQ(ResolveTarget(name).features, ResolveTarget(LevelName(isa)).features | extras)
        << name;
  }
}

class ChooseScheduleTest : public testing::Test {
 protected:
  ChosenSchedule Choose(const std::vector<Record>& records) const {
    return ChooseSchedule(space, key, records, faulty);
  }
  void Blame(const Schedule& schedule, Outcome outcome) {
    faulty.Add({.schedule = schedule, .measurement = {outcome}});
  }
  std::string Fused() const {
    WorkloadKey fused = ParseWorkloadKey(key.workload).value();
    fused.operations.push_back({"abs", {}, {{true, 0}}});
    return ToString(fused);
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

TEST_F(ChooseScheduleTest, AWinnerOfAnotherSketchVersionOverrulesTheEstimate) {
  const Schedule slow = space.Adapt({"stages"}).value();
  Schedule old = slow;
  --old.version;
  EXPECT_EQ(Choose({{key, old}}).schedule, slow);
}

TEST_F(ChooseScheduleTest, AFaultyFallbackGivesWayToAnotherSketch) {
  Blame(space.fallback(), Outcome::kCrashed);
  const ChosenSchedule chosen = Choose({{{key.workload, key.target, 8}, space.fallback()}});
  EXPECT_EQ(chosen.source, Source::kFallback);
  EXPECT_NE(chosen.schedule.sketch, space.fallback().sketch);
  EXPECT_TRUE(space.Contains(chosen.schedule));
}

TEST_F(ChooseScheduleTest, AFaultOfAnotherSketchVersionCountsForNothing) {
  Schedule old = space.fallback();
  --old.version;
  Blame(old, Outcome::kWrong);
  EXPECT_EQ(Choose({}).schedule, space.fallback());
}

TEST_F(ChooseScheduleTest, FaultyCodeIsNotBuiltUnderAnotherSchedule) {
  const Model small = DenseModel(4, 4, 4);
  const ScheduleSpace twins(small.tasks[0].workload, target);
  Random random;
  std::map<std::string, Schedule> by_code;
  Schedule blamed;
  Schedule twin;
  for (int draw = 0; draw < 500 && blamed == twin; ++draw) {
    twin = twins.Sample(random);
    blamed =
        by_code.emplace(BuildCandidate(twins.Lower(twin), target).kernel.bytes, twin).first->second;
  }
  ASSERT_NE(blamed, twin);
  const auto is_built_after = [&](Outcome outcome, const Key& of_record) {
    FaultyCode known(twins, target);
    known.Add({.schedule = blamed, .measurement = {outcome}});
    return ChooseSchedule(twins, key, {{of_record, twin}}, known).schedule == twin;
  };
  const Key fusion{Fused(), key.target, key.threads};
  EXPECT_FALSE(is_built_after(Outcome::kWrong, key));
  EXPECT_FALSE(is_built_after(Outcome::kCrashed, fusion));
  // It has passed its own check, so that crash was not the code's.
  EXPECT_TRUE(is_built_after(Outcome::kCrashed, key));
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
  other.workload = Fused();
  const ChosenSchedule chosen = Choose({{other, slow}});
  EXPECT_EQ(chosen.source, Source::kNearest);
  EXPECT_EQ(chosen.schedule, slow);
  EXPECT_EQ(chosen.miss, "tuned for another fusion");
  other.threads = 8;
  EXPECT_EQ(Choose({{other, slow}}).source, Source::kFallback);
}

}  // namespace
}  // namespace tunesmith
