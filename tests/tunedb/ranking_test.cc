// Trials under several anchors, as merges and new versions of sketches leave them.

#include "tunedb/ranking.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <random>

#include "tests/tunedb/fixture.h"

namespace tunesmith {
namespace {

using testing::ElementsAre;

Trial Against(int anchor, int choice, double ratio, double ms, Timing timing = kLong) {
  Trial trial = MakeTrial(choice, ratio, timing);
  trial.anchor.decisions["choice"] = anchor;
  trial.measurement.seconds = ms / 1000;
  return trial;
}

int64_t Winner(const std::vector<Trial>& trials) {
  return RankRecords(trials).at(0).schedule.decisions.at("choice");
}

TEST(RankingTest, SecondsOrderTheLeadersOfTwoAnchorsOnlyUntilTheyHaveMet) {
  std::vector<Trial> trials = {Against(0, 0, 1, 4), Against(0, 1, 0.5, 2), Against(2, 2, 1, 1),
                               Against(2, 3, 0.9, 0.9)};
  EXPECT_EQ(Winner(trials), 3);
  EXPECT_EQ(UnbeatenSchedules(trials).size(), 2);
  trials.push_back(Against(2, 1, 0.8, 5));
  EXPECT_EQ(Winner(trials), 1);
  EXPECT_EQ(UnbeatenSchedules(trials).size(), 1);
}

TEST(RankingTest, WhatBeatsAnAnchorBeatsItAsAnotherAnchorsLeader) {
  EXPECT_EQ(Winner({Against(0, 1, 0.5, 1), Against(1, 2, 0.9, 3)}), 2);
}

TEST(RankingTest, ALeaderThatLostIsNotHelpedByFollowingOneThatNoBuildCanLower) {
  Trial old = Against(0, 9, 0.5, 0.5);
  old.schedule.version = 0;
  const std::vector<Record> records =
      RankRecords({old, Against(0, 1, 0.6, 0.6), Against(2, 2, 1, 1), Against(2, 1, 1.1, 1.1)});
  EXPECT_EQ(records.at(0).schedule, old.schedule);
  EXPECT_EQ(records.at(1).schedule.decisions.at("choice"), 2);
  EXPECT_EQ(NewestWinner(records).schedule, records[1].schedule);
}

TEST_F(StoreTest, PruningKeepsALeaderThatHasYetToBeTimedInAModel) {
  store.Add({MakeTrial(1, 0.9), MakeTrial(1, 0.9, kInModel), MakeTrial(2, 0.5), MakeTrial(3, 0.6),
             MakeTrial(4, 0.95)});
  store.Prune();
  EXPECT_THAT(Choices(store, MatMulKey(8)), ElementsAre(1, 2));
}

TEST_F(StoreTest, NeitherOrderNorPruningChangesWhatAnyReleaseBuilds) {
  std::mt19937 random(1);
  std::vector<Key> keys;
  std::vector<Trial> all;
  for (int rows = 1; rows <= 300; ++rows) {
    keys.push_back(MatMulKey(rows));
    for (int count = 0; count < 12; ++count) {
      const auto draw = [&](int limit) { return static_cast<int>(random() % limit); };
      const int choice = draw(8);
      const int anchor = draw(3);
      Trial trial = Against(anchor, choice, 1, 1, draw(4) == 0 ? kInModel : kLong);
      trial.measurement.ratio = 0.5 + 0.1 * draw(8);
      trial.measurement.seconds = 1 + draw(5);
      trial.key = keys.back();
      trial.schedule.version = 1 + choice % 3;
      trial.anchor.version = 1 + anchor % 3;
      all.push_back(trial);
    }
  }
  const auto builds = [&](Store& from) {
    std::vector<std::string> chosen;
    for (const std::vector<Record>& records : from.Lookup(keys, Neighbours::kOnMiss)) {
      for (int unknown = 0; unknown <= 3; ++unknown) {
        const auto first = std::ranges::find_if(
            records, [&](const Record& record) { return record.schedule.version != unknown; });
        chosen.push_back(first == records.end() ? "" : ToString(first->schedule));
      }
    }
    return chosen;
  };
  store.Add(all);
  const std::vector<std::string> expected = builds(store);
  std::ranges::shuffle(all, random);
  SqliteStore shuffled(folder.path() / "shuffled.db", Mode::kWrite);
  shuffled.Add(all);
  EXPECT_EQ(builds(shuffled), expected);
  EXPECT_GT(store.Prune(), 0);
  EXPECT_EQ(builds(store), expected);
  EXPECT_EQ(store.Prune(), 0);
}

}  // namespace
}  // namespace tunesmith
