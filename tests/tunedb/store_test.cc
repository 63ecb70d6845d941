#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <thread>

#include "support/error.h"
#include "tunedb/sqlite_store.h"

namespace tunesmith {
namespace {

using testing::ElementsAre;
using Mode = SqliteStore::Mode;

Key MatMulKey(int rows, int threads = 2) {
  return {"matmul(f32[" + std::to_string(rows) + ",64])", "cpu:znver3", threads};
}

Trial MakeTrial(int choice, double ratio, bool confirmation = true, const Key& key = MatMulKey(8)) {
  return {NewTrialId(),
          key,
          "a CPU",
          {"sketch", 1, {{"choice", choice}}},
          {"sketch", 1, {{"choice", 0}}},
          confirmation,
          {.seconds = 1e-3, .ratio = ratio}};
}

std::vector<int64_t> Choices(const std::vector<Record>& records) {
  std::vector<int64_t> choices;
  for (const Record& record : records) choices.push_back(record.schedule.decisions.at("choice"));
  return choices;
}

class StoreTest : public testing::Test {
 protected:
  TemporaryFolder folder;
  Path path = folder.path() / "tune.db";
  SqliteStore store{path, Mode::kWrite};
};

TEST_F(StoreTest, ATrialComesBackAsItWasStoredAndOnlyOnce) {
  Trial trial = MakeTrial(1, 1, false, {"it's \"text\"); DROP TABLE trials; --", "cpu:znver3", 1});
  trial.measurement = {Outcome::kCrashed, "it's \xff"};
  store.Add(trial);
  store.Add(trial);
  const std::vector<Trial> stored = SqliteStore(path, Mode::kRead).Trials(trial.key);
  ASSERT_EQ(stored.size(), 1);
  EXPECT_EQ(stored[0].id, trial.id);
  EXPECT_EQ(stored[0].schedule, trial.schedule);
  EXPECT_EQ(stored[0].anchor, trial.anchor);
  EXPECT_EQ(stored[0].measurement.outcome, Outcome::kCrashed);
  EXPECT_EQ(stored[0].measurement.cause, trial.measurement.cause);
}

TEST_F(StoreTest, TheLowestMedianConfirmedRatioWinsInAnyOrder) {
  std::vector<Trial> trials = {MakeTrial(0, 1),    MakeTrial(1, 0.1, false), MakeTrial(2, 0.5),
                               MakeTrial(2, 0.95), MakeTrial(2, 0.96),       MakeTrial(4, 0.9),
                               MakeTrial(3, 0.9)};
  SqliteStore reversed(folder.path() / "reversed.db", Mode::kWrite);
  for (const Trial& trial : trials) store.Add(trial);
  std::ranges::reverse(trials);
  for (const Trial& trial : trials) reversed.Add(trial);
  EXPECT_THAT(Choices(store.Lookup(MatMulKey(8))), ElementsAre(3, 4, 2, 0));
  EXPECT_THAT(Choices(reversed.Lookup(MatMulKey(8))), ElementsAre(3, 4, 2, 0));
}

TEST_F(StoreTest, AScheduleThatWasOnceWrongNeverWins) {
  Trial wrong = MakeTrial(1, 1, false);
  wrong.measurement = {Outcome::kWrong};
  for (const Trial& trial : {MakeTrial(0, 1), MakeTrial(1, 0.5), wrong}) store.Add(trial);
  EXPECT_THAT(Choices(store.Lookup(MatMulKey(8))), ElementsAre(0));
}

TEST_F(StoreTest, NearKeysFollowTheExactOneNearestFirst) {
  store.Add(MakeTrial(1, 1, true, MatMulKey(512)));
  store.Add(MakeTrial(2, 1, true, MatMulKey(8, 1)));
  store.Add(MakeTrial(3, 1, true, MatMulKey(8)));
  store.Add(MakeTrial(4, 1, true, MatMulKey(9)));
  store.Add(MakeTrial(5, 1, true, {"matmul(f64[8,64])", "cpu:znver3", 2}));
  EXPECT_THAT(Choices(store.Lookup(MatMulKey(8))), ElementsAre(3, 4, 2, 1));
  EXPECT_THAT(store.ThreadCounts("cpu:znver3", {MatMulKey(8).workload}), ElementsAre(1, 2));
  EXPECT_THAT(store.ThreadCounts("cpu:znver3", {MatMulKey(9).workload}), ElementsAre(2));
}

TEST_F(StoreTest, ATimeThatIsNotANumberIsRefused) {
  EXPECT_THROW(store.Add(MakeTrial(1, std::nan(""))), UserError);
  EXPECT_TRUE(store.Trials(MatMulKey(8)).empty());
}

TEST_F(StoreTest, RowsCannotBeChanged) {
  store.Add(MakeTrial(1, 1));
  EXPECT_THROW(Sqlite(path, false).Execute("UPDATE trials SET ratio = 0.1"), UserError);
}

TEST_F(StoreTest, WritersThatStartTogetherLoseNothing) {
  const Path shared = folder.path() / "shared.db";
  {
    std::vector<std::jthread> writers;
    for (int writer = 0; writer < 4; ++writer) {
      writers.emplace_back([&] {
        SqliteStore own(shared, Mode::kWrite);
        for (int choice = 0; choice < 10; ++choice) own.Add(MakeTrial(choice, 1));
      });
    }
  }
  EXPECT_EQ(SqliteStore(shared, Mode::kRead).Trials(MatMulKey(8)).size(), 40);
}

}  // namespace
}  // namespace tunesmith
