#include <gmock/gmock.h>

#include <algorithm>

#include "support/error.h"
#include "tests/tunedb/fixture.h"

namespace tunesmith {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;
using Rows = std::vector<StoredRow>;

std::string OnDay(int day) { return fmt::format("2026-01-{:02}T00:00:00.000Z", day); }

Trial Dated(Trial trial, int day) {
  trial.created_at = OnDay(day);
  return trial;
}

int64_t Merge(SqliteStore& store, const Rows& rows) {
  return store.Merge([&](const RowSink& sink) { std::ranges::for_each(rows, sink); }).added;
}

std::vector<std::string> Contents(Store& store) {
  std::vector<std::string> lines;
  ForEachRow(store, [&](const StoredRow& row) {
    if (const auto* trial = std::get_if<Trial>(&row)) {
      lines.push_back(fmt::format("{} {}", trial->id, trial->created_at));
    } else {
      const Miss& miss = std::get<Miss>(row);
      lines.push_back(fmt::format("{} {} {}", miss.model, miss.builds, miss.asked_at));
    }
  });
  return lines;
}

TEST_F(StoreTest, MergesGiveOneResultInAnyOrderHoweverOftenTheyAreRepeated) {
  const Trial shared = MakeTrial(1, 0.5);
  const Trial other = Dated(MakeTrial(2, 0.9), 3);
  const Key tuned = MatMulKey(8);
  const Key untuned = MatMulKey(9);
  const std::vector<Rows> sources = {
      {Dated(shared, 5), Miss{untuned, "early", 1, 7, OnDay(1)}},
      {Dated(shared, 4), other, Miss{untuned, "late", 1, 2, OnDay(2)}},
      {Miss{tuned, "answered", 1, 1, OnDay(2)}, Miss{untuned, "as late", 1, 1, OnDay(2)}},
  };
  std::vector<size_t> order = {0, 1, 2};
  do {
    const TemporaryFolder own;
    SqliteStore merged(own.path() / "merged.db", Mode::kWrite);
    for (const int64_t new_trials : {2, 0}) {
      int64_t added = 0;
      for (const size_t index : order) added += Merge(merged, sources[index]);
      EXPECT_EQ(added, new_trials);
      EXPECT_THAT(Contents(merged), ElementsAre(other.id + " " + OnDay(3),
                                                shared.id + " " + OnDay(4), "late 2 " + OnDay(2)));
    }
  } while (std::ranges::next_permutation(order).found);
}

TEST_F(StoreTest, AMissThatCameAfterARecordOutlastsAMerge) {
  Merge(store, {Dated(MakeTrial(1, 1), 1), Miss{MatMulKey(8), "", 1, 1, OnDay(2)}});
  EXPECT_EQ(store.Misses().size(), 1);
}

TEST_F(StoreTest, TwoTrialsWithOneIdUndoTheWholeMerge) {
  const Trial trial = Dated(MakeTrial(1, 0.5), 1);
  Merge(store, {trial});
  Trial faster = trial;
  faster.measurement.ratio = 0.1;
  Trial elsewhere = trial;
  elsewhere.key = MatMulKey(9);
  for (const Trial& forged : {faster, elsewhere}) {
    EXPECT_THAT([&] { Merge(store, {Dated(MakeTrial(2, 1), 1), forged}); },
                ThrowsMessage<UserError>(HasSubstr("same id")));
    EXPECT_EQ(store.CountTrials(), 1);
    EXPECT_EQ(AllSummaries(store).size(), 1);
  }
}

TEST_F(StoreTest, PruningKeepsEveryConfirmationOfTheWinner) {
  store.Add({MakeTrial(0, 1), MakeTrial(1, 0.1, kBrief), MakeTrial(2, 0.4, kBrief),
             MakeTrial(2, 0.5), MakeTrial(2, 0.6), MakeTrial(2, 0.9), MakeTrial(3, 0.7),
             MakeTrial(1, 1, kBrief, MatMulKey(9))});
  EXPECT_EQ(store.Prune(), 5);
  EXPECT_EQ(store.Prune(), 0);
  const std::vector<KeySummary> summaries = AllSummaries(store);
  ASSERT_EQ(summaries.size(), 1);
  EXPECT_EQ(summaries[0].winner->ratio, 0.6);
  EXPECT_EQ(summaries[0].winner->confirmations, 3);
}

TEST_F(StoreTest, PruningKeepsAWinnerForAReleaseThatCannotLowerTheFastest) {
  Trial old = MakeTrial(3, 0.1);
  old.schedule.version = 0;
  store.Add({old, MakeTrial(1, 0.5), MakeTrial(2, 0.7)});
  store.Prune();
  EXPECT_THAT(Choices(store, MatMulKey(8)), ElementsAre(3, 1));
}

TEST_F(StoreTest, PruningKeepsAnAnchorThatWonInAModel) {
  Trial other_sketch = MakeTrial(2, 0.6);
  other_sketch.schedule.sketch = "other";
  store.Add({MakeTrial(0, 1), MakeTrial(1, 0.5), other_sketch, MakeTrial(0, 1, kInModel),
             MakeTrial(1, 1.1, kInModel)});
  store.Prune();
  EXPECT_THAT(Choices(store, MatMulKey(8)), ElementsAre(0, 2));
}

TEST_F(StoreTest, AScheduleThatWasWrongCannotWinAfterPruningAndMerging) {
  const Trial fast = Dated(MakeTrial(1, 0.5), 1);
  Trial wrong = MakeTrial(1, 1, kBrief);
  wrong.measurement = {Outcome::kWrong};
  store.Add({MakeTrial(0, 1), fast, wrong});
  EXPECT_EQ(store.Prune(), 1);
  EXPECT_EQ(Merge(store, {fast}), 1);
  EXPECT_THAT(Choices(store, MatMulKey(8)), ElementsAre(0));
}

TEST_F(StoreTest, ALookupOutlastsAPruningByAnotherProcess) {
  store.Add({MakeTrial(1, 1, kBrief, MatMulKey(9)), MakeTrial(2, 1, kLong, MatMulKey(16))});
  ASSERT_THAT(Choices(store, MatMulKey(8)), ElementsAre(2));
  SqliteStore(path, Mode::kWrite).Prune();
  store.Add({MakeTrial(3, 1, kLong, MatMulKey(9))});
  EXPECT_THAT(Choices(store, MatMulKey(8)), ElementsAre(3, 2));
}

}  // namespace
}  // namespace tunesmith
