#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <random>

#include "support/error.h"
#include "tests/tunedb/fixture.h"

namespace tunesmith {
namespace {

using testing::ElementsAre;
using testing::Pair;

TEST_F(StoreTest, ATrialComesBackAsItWasStoredAndOnlyOnce) {
  Trial trial = MakeTrial(1, 1, kBrief, {"it's \"text\"); DROP TABLE trials; --", "cpu:znver3", 1});
  trial.measurement = {Outcome::kCrashed, "it's \xff"};
  store.Add({trial});
  store.Add({trial});
  const std::vector<Trial> stored = SqliteStore(path, Mode::kRead).Trials(trial.key);
  ASSERT_EQ(stored.size(), 1);
  EXPECT_EQ(stored[0].id, trial.id);
  EXPECT_EQ(stored[0].schedule, trial.schedule);
  EXPECT_EQ(stored[0].anchor, trial.anchor);
  EXPECT_EQ(stored[0].measurement.outcome, Outcome::kCrashed);
  EXPECT_EQ(stored[0].measurement.cause, trial.measurement.cause);
}

TEST_F(StoreTest, TheLowestMedianConfirmedRatioWinsInAnyOrder) {
  std::vector<Trial> trials = {MakeTrial(0, 1),    MakeTrial(1, 0.1, kBrief), MakeTrial(2, 0.5),
                               MakeTrial(2, 0.95), MakeTrial(2, 0.96),        MakeTrial(4, 0.9),
                               MakeTrial(3, 0.9)};
  SqliteStore reversed(folder.path() / "reversed.db", Mode::kWrite);
  for (const Trial& trial : trials) store.Add({trial});
  std::ranges::reverse(trials);
  for (const Trial& trial : trials) reversed.Add({trial});
  EXPECT_THAT(Choices(store, MatMulKey(8)), ElementsAre(3, 4, 2, 0));
  EXPECT_THAT(Choices(reversed, MatMulKey(8)), ElementsAre(3, 4, 2, 0));
}

TEST_F(StoreTest, OneTimingInAModelOutweighsAnyNumberOfTheKernelAlone) {
  store.Add({MakeTrial(0, 1), MakeTrial(1, 0.5), MakeTrial(1, 0.5), MakeTrial(2, 0.7),
             MakeTrial(3, 0.6)});
  store.Add({MakeTrial(0, 1, kInModel), MakeTrial(1, 1.1, kInModel), MakeTrial(2, 0.9, kInModel)});
  store.Add({MakeTrial(1, 0.5)});
  EXPECT_THAT(Choices(store, MatMulKey(8)), ElementsAre(2, 0, 1, 3));
}

TEST_F(StoreTest, AScheduleThatWasOnceWrongNeverWins) {
  Trial wrong = MakeTrial(1, 1, kBrief);
  wrong.measurement = {Outcome::kWrong};
  for (const Trial& trial : {MakeTrial(0, 1), MakeTrial(1, 0.5), wrong}) store.Add({trial});
  EXPECT_THAT(Choices(store, MatMulKey(8)), ElementsAre(0));
}

TEST_F(StoreTest, AJobThatWasGivenUpIsNotHeldAgainstItsSchedule) {
  Trial lost = MakeTrial(1, 1);
  lost.measurement = {Outcome::kGivenUp};
  store.Add({MakeTrial(0, 1), MakeTrial(1, 0.5), lost});
  EXPECT_THAT(Choices(store, MatMulKey(8)), ElementsAre(1, 0));
}

TEST_F(StoreTest, NearKeysFollowTheExactOneNearestFirst) {
  store.Add({MakeTrial(1, 1, kLong, MatMulKey(512))});
  store.Add({MakeTrial(2, 1, kLong, MatMulKey(8, 1))});
  store.Add({MakeTrial(3, 1, kLong, MatMulKey(8))});
  store.Add({MakeTrial(4, 1, kLong, MatMulKey(9))});
  store.Add({MakeTrial(5, 1, kLong, {"matmul(f64[8,64])", "cpu:znver3", 2})});
  EXPECT_THAT(Choices(store, MatMulKey(8)), ElementsAre(3, 4, 2, 1));
  EXPECT_THAT(Choices(store, MatMulKey(8), Neighbours::kOnMiss), ElementsAre(3));
  EXPECT_THAT(Choices(store, MatMulKey(10), Neighbours::kOnMiss), ElementsAre(4, 3, 2, 1));
}

TEST_F(StoreTest, TheMostAlikeFusionOfTheSameOperationComesBeforeOtherSizes) {
  const auto fused = [](int rows, const std::string& rest, int threads = 2) {
    Key key = MatMulKey(rows, threads);
    key.workload += rest;
    return key;
  };
  const Key wanted = fused(8, " add(%0, f32[64]) tanh(%1)");
  store.Add({MakeTrial(1, 1, kLong, fused(9, " add(%0, f32[64]) tanh(%1)")),
             MakeTrial(2, 1, kLong, fused(9, " add(%0, f32[64]) relu(%1)")),
             MakeTrial(3, 1, kLong, fused(8, " add(%0, f32[64]) relu(%1)", 1)),
             MakeTrial(4, 1, kBrief, fused(8, " add(%0, f32[64]) tan(%1)"))});
  EXPECT_THAT(Choices(store, wanted), ElementsAre(1));
  store.Add({MakeTrial(5, 1, kLong, fused(8, " abs(%0)"))});
  EXPECT_THAT(Choices(store, wanted), ElementsAre(5, 1));
  store.Add({MakeTrial(6, 1, kLong, fused(8, " add(%0, f32[1]) tanh(%1)")),
             MakeTrial(7, 1, kLong, wanted)});
  EXPECT_THAT(Choices(store, wanted), ElementsAre(7, 6, 1));
}

TEST_F(StoreTest, ALongerChainAndTextThatIsNoKeyAreNoOtherFusions) {
  for (const char* rest : {" matmul(%0, f32[64,4])", " #1 (damaged"}) {
    Key other = MatMulKey(8);
    other.workload += rest;
    store.Add({MakeTrial(1, 1, kLong, other)});
    EXPECT_THAT(Choices(store, other), ElementsAre(1));
  }
  EXPECT_THAT(Choices(store, MatMulKey(8)), ElementsAre());
}

TEST_F(StoreTest, TheNearestOfManyKeysAreThoseThatComparingWithEachFinds) {
  std::mt19937 random(1);
  using Sizes = std::array<unsigned, 3>;
  const auto draw = [&] {
    Sizes sizes{};
    for (unsigned& size : sizes) size = 1 + random() % 5000;
    return sizes;
  };
  const auto key_of = [](const Sizes& sizes) {
    return Key{fmt::format("f({},{},{})", sizes[0], sizes[1], sizes[2]), "cpu:znver3", 2};
  };
  std::vector<Sizes> stored;
  for (int round = 0; round < 20; ++round) {
    std::vector<Trial> trials;
    while (trials.size() < 50)
      trials.push_back(MakeTrial(1, 1, kLong, key_of(stored.emplace_back(draw()))));
    store.Add(trials);

    const Sizes wanted = draw();
    std::ranges::sort(stored, {}, [&](const Sizes& sizes) {
      double distance = 0;
      for (size_t axis = 0; axis < sizes.size(); ++axis)
        distance += std::abs(std::log2((sizes[axis] + 0.5) / (wanted[axis] + 0.5)));
      return distance;
    });
    const std::vector<Record> found = store.Lookup({key_of(wanted)}, Neighbours::kOnMiss)[0];
    ASSERT_EQ(found.size(), 4);
    for (size_t rank = 0; rank < found.size(); ++rank)
      EXPECT_EQ(found[rank].key.workload, key_of(stored[rank]).workload);
  }
}

TEST_F(StoreTest, ALookupSeesKeysThatAnotherWriterAddedSinceTheLast) {
  store.Add({MakeTrial(1, 1, kLong, MatMulKey(64))});
  ASSERT_THAT(Choices(store, MatMulKey(8)), ElementsAre(1));
  SqliteStore(path, Mode::kWrite).Add({MakeTrial(2, 1, kLong, MatMulKey(9))});
  EXPECT_THAT(Choices(store, MatMulKey(8)), ElementsAre(2, 1));
}

TEST_F(StoreTest, EquallyNearKeysComeInOneOrderHoweverTheyWereAdded) {
  store.Add({MakeTrial(4, 1, kLong, MatMulKey(8, 4)), MakeTrial(1, 1, kLong, MatMulKey(8, 1))});
  EXPECT_THAT(Choices(store, MatMulKey(8, 2)), ElementsAre(1, 4));
}

TEST_F(StoreTest, PlatformsAreThoseOfTheWorkloadsIfTheyHaveRecords) {
  const std::string workload = MatMulKey(9).workload;
  store.Add({MakeTrial(1, 1, kLong, MatMulKey(8, 1)), MakeTrial(1, 1, kLong, MatMulKey(9, 2)),
             MakeTrial(1, 1, kBrief, MatMulKey(9, 3)),
             MakeTrial(1, 1, kLong, {workload, "cpu:znver4", 4}),
             MakeTrial(1, 1, kLong, {workload, "cuda:sm_90", 1})});
  EXPECT_THAT(store.Platforms("cpu:znver3", {workload}), ElementsAre(Platform{"cpu:znver3", 2}));
  EXPECT_THAT(store.Platforms("cpu", {workload}),
              ElementsAre(Platform{"cpu:znver3", 2}, Platform{"cpu:znver4", 4}));
  EXPECT_THAT(store.Platforms("cpu:znver3", {"unheard of"}),
              ElementsAre(Platform{"cpu:znver3", 1}, Platform{"cpu:znver3", 2}));
}

TEST_F(StoreTest, PagesOfSummariesHoldEachKeyOnce) {
  std::vector<Trial> trials;
  for (int rows = 1; rows <= 450; ++rows) {
    for (const int choice : {1, 2, 2})
      trials.push_back(MakeTrial(choice, 1.0 / choice, rows > 1 ? kLong : kBrief, MatMulKey(rows)));
  }
  store.Add(trials);
  int rows = 0;
  int64_t cursor = 0;
  do {
    const SummaryPage page = store.Summaries(cursor);
    for (const KeySummary& summary : page.summaries) {
      EXPECT_EQ(summary.key, MatMulKey(++rows));
      EXPECT_EQ(summary.trials, 2);
      EXPECT_EQ(summary.winner ? summary.winner->ratio : 0, rows > 1 ? 0.5 : 0);
    }
    cursor = page.next;
  } while (cursor != 0);
  EXPECT_EQ(rows, 450);
}

TEST_F(StoreTest, MissesCountEachBuildOnceUntilTheKeyHasARecord) {
  const Miss small{MatMulKey(1), "a.onnx", 1};
  const Miss large{MatMulKey(2), "a.onnx", 100};
  const auto wanted = [&] {
    std::vector<std::pair<Key, int64_t>> counts;
    for (const Miss& miss : store.Misses()) counts.emplace_back(miss.key, miss.builds);
    return counts;
  };
  store.AddMisses("first", {small, large});
  store.AddMisses("first", {small, large});
  EXPECT_THAT(wanted(), ElementsAre(Pair(large.key, 1), Pair(small.key, 1)));
  store.AddMisses("second", {small});
  store.Add({MakeTrial(1, 1, kBrief, small.key)});
  EXPECT_THAT(wanted(), ElementsAre(Pair(small.key, 2), Pair(large.key, 1)));
  store.Add({MakeTrial(1, 1, kLong, small.key)});
  EXPECT_THAT(wanted(), ElementsAre(Pair(large.key, 1)));
}

TEST_F(StoreTest, AMissThatIsBegunOutlastsItsFirstRecord) {
  const Trial first = MakeTrial(1, 1);
  store.AddMisses("build", {{first.key}});
  store.MarkMisses({{first.key, MissState::kBegun}, {MatMulKey(99), MissState::kFailed}});
  store.Add({first});
  ASSERT_EQ(store.Misses().size(), 1);
  EXPECT_EQ(store.Misses()[0].state, MissState::kBegun);
  store.MarkMisses({{first.key}});
  EXPECT_THAT(store.Misses(), testing::IsEmpty());
}

TEST_F(StoreTest, AMissKeepsTheSizeOfItsLargestModel) {
  for (const int64_t bytes : {5, 9, 0})
    store.AddMisses(NewId(), {{.key = MatMulKey(1), .weight_bytes = bytes}});
  EXPECT_EQ(store.Misses().at(0).weight_bytes, 9);
}

TEST_F(StoreTest, AFailedMissStaysSoWhenItIsAskedForAgain) {
  store.AddMisses("first", {{MatMulKey(1)}});
  store.MarkMisses({{MatMulKey(1), MissState::kFailed, "why"}});
  store.AddMisses("second", {{MatMulKey(1)}});
  const Miss miss = store.Misses().at(0);
  EXPECT_EQ(std::tie(miss.builds, miss.state, miss.cause),
            std::tuple(2, MissState::kFailed, "why"));
}

TEST_F(StoreTest, LongKeysPushOutFailedMissesFirstAndBegunOnesLast) {
  const auto flood = [&](int first, int count) {
    std::vector<Miss> misses;
    for (int number = first; number < first + count; ++number)
      misses.push_back({{fmt::format("{:060000}", number), "cpu:znver3"}});
    store.AddMisses(NewId(), misses);
    return misses;
  };
  const auto has = [&](const Key& key) {
    return std::ranges::count(store.Misses(), key, &Miss::key) > 0;
  };
  store.AddMisses("build", {{MatMulKey(1)}, {MatMulKey(2)}});
  std::vector<MissMark> marks = {{MatMulKey(2), MissState::kBegun}};
  for (const Miss& miss : flood(0, 200)) marks.push_back({miss.key, MissState::kFailed});
  store.MarkMisses(marks);
  flood(200, 200);
  EXPECT_TRUE(has(MatMulKey(1)));
  flood(400, 200);
  EXPECT_FALSE(has(MatMulKey(1)));
  EXPECT_TRUE(has(MatMulKey(2)));
  EXPECT_EQ(store.Misses().size(), 1 + (16 << 20) / 60000);
}

TEST_F(StoreTest, OnlyTheLatestMissesAreKept) {
  std::vector<Miss> misses;
  for (int rows = 1; rows <= 10'005; ++rows) misses.push_back({MatMulKey(rows), "", 1.0 * rows});
  store.AddMisses("build", misses);
  EXPECT_EQ(store.Misses().size(), 10'000);
  EXPECT_EQ(store.Misses().back().key, MatMulKey(6));
}

TEST_F(StoreTest, ATimeThatIsNotANumberIsRefusedWithItsBatch) {
  EXPECT_THROW(store.Add({MakeTrial(2, 1), MakeTrial(1, std::nan(""))}), UserError);
  EXPECT_TRUE(store.Trials(MatMulKey(8)).empty());
}

TEST_F(StoreTest, RowsCannotBeChanged) {
  store.Add({MakeTrial(1, 1)});
  EXPECT_THROW(Sqlite(path, false).Execute("UPDATE trials SET ratio = 0.1"), UserError);
}

}  // namespace
}  // namespace tunesmith
