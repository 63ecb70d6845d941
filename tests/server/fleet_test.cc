#include "server/fleet.h"

#include <gmock/gmock.h>

#include <deque>

#include "support/trial.h"

namespace tunesmith {
namespace {

using testing::HasSubstr;
using testing::IsEmpty;
using testing::ThrowsMessage;

Hardware Zen(int threads = 2) { return {"cpu:znver3", threads, "cpu:znver3"}; }

// The fleet's clock moves only when a test moves it.
class FleetTest : public testing::Test {
 protected:
  std::unique_ptr<Fleet::Worker> Join(const Hardware& hardware = Zen(),
                                      const std::string& id = NewId()) {
    return std::make_unique<Fleet::Worker>(fleet, WorkerIdentity{id, "worker", hardware},
                                           [this] { ++hang_ups; });
  }

  // A job's content is the name of its client.
  void Submit(Fleet::Client& to, const std::string& name, int count = 1) {
    while (count-- > 0) to.Submit({.id = ++last_id, .content = name, .time_limit = 100});
  }

  Fleet fleet{{.lease_seconds = 10, .workers = 6, .jobs_of_a_client = 200, .bytes = 1000},
              [](const std::string&) {}};
  Fleet::Client client{fleet, "a", Zen()};
  uint64_t last_id = 0;
  int hang_ups = 0;
};

TEST_F(FleetTest, AJobGoesOnlyToItsOwnKindOfHardware) {
  Submit(client, "a");
  EXPECT_EQ(Join(Zen(4))->Take(0), nullptr);
  EXPECT_EQ(Join({"cpu:znver3", 2, "cpu:znver4"})->Take(0), nullptr);
  EXPECT_NE(Join()->Take(0), nullptr);
}

TEST_F(FleetTest, ARepeatOfAnOpenJobIsIgnored) {
  const auto worker = Join();
  client.Submit({.id = 1});
  client.Submit({.id = 1});
  ASSERT_NE(worker->Take(0), nullptr);
  worker->Finish("done");
  client.Submit({.id = 1});
  EXPECT_EQ(worker->Take(0), nullptr);
  EXPECT_EQ(client.Collect(0).size(), 1);
}

TEST_F(FleetTest, ABackgroundJobMakesWayForAnInteractiveClientAndLosesNothing) {
  Fleet::Client watcher(fleet, "watcher", Zen(4), Urgency::kBackground);
  Submit(watcher, "watcher");
  const auto worker = Join(Zen(4));
  ASSERT_NE(worker->Take(0), nullptr);
  EXPECT_TRUE(worker->Heartbeat());  // The fixture's client is on other hardware.
  for (int visit = 0; visit < 5; ++visit) {
    {
      Fleet::Client person(fleet, "person", Zen(4));
      worker->Start();
      EXPECT_FALSE(worker->Heartbeat());
      EXPECT_EQ(worker->Take(0), nullptr);
      Submit(person, "person");
      EXPECT_EQ(worker->Take(0)->content, "person");
      worker->Finish("");
    }
    EXPECT_EQ(worker->Take(0)->content, "watcher");
  }
  worker->Finish("done");
  EXPECT_EQ(watcher.Collect(0).at(0).content, "done");
}

TEST_F(FleetTest, ClientsGetEqualNumbersOfWorkersHoweverLongTheirQueues) {
  Fleet::Client other(fleet, "b", Zen());
  Submit(client, "a", 100);
  Submit(other, "b", 3);
  std::deque<std::unique_ptr<Fleet::Worker>> workers;
  std::string served;
  while (workers.size() < 6) served += workers.emplace_back(Join())->Take(0)->content;
  EXPECT_EQ(std::ranges::count(served, 'b'), 3);
}

TEST_F(FleetTest, OneWorkersTimeIsSharedEquallyAndALatecomerHasNoCredit) {
  const auto worker = Join();
  std::map<std::string, double> seconds;
  const auto serve = [&](int jobs) {
    while (jobs-- > 0) {
      const std::string name = worker->Take(0)->content;
      const double length = name == "a" ? 4 : 1;
      fleet.Tick(length);
      worker->Finish("");
      seconds[name] += length;
    }
  };
  Submit(client, "a", 100);
  serve(50);
  seconds.clear();
  Fleet::Client late(fleet, "b", Zen());
  Submit(late, "b", 100);
  serve(50);
  EXPECT_NEAR(seconds["a"], seconds["b"], 8);
}

TEST_F(FleetTest, HeartbeatsKeepALeaseAndSilenceEndsIt) {
  Submit(client, "a");
  const auto worker = Join();
  worker->Take(0);
  for (int beat = 0; beat < 5; ++beat) {
    fleet.Tick(9);
    EXPECT_TRUE(worker->Heartbeat());
  }
  fleet.Tick(11);
  EXPECT_EQ(hang_ups, 1);
  EXPECT_THAT([&] { worker->Finish("late"); }, ThrowsMessage<RpcError>(HasSubstr("lease")));
  EXPECT_THAT(client.Collect(0), IsEmpty());
  EXPECT_NE(Join()->Take(0), nullptr);
}

TEST_F(FleetTest, HeartbeatsDoNotOutlastAJobsDeadline) {
  Submit(client, "a");
  const auto worker = Join();
  worker->Take(0);
  for (int second = 0; second <= 100; ++second) {
    EXPECT_TRUE(worker->Heartbeat());
    fleet.Tick(1);
  }
  EXPECT_EQ(hang_ups, 1);
  EXPECT_NE(Join()->Take(0), nullptr);
}

TEST_F(FleetTest, OnlyWorkersThatStartedAJobCountAgainstIt) {
  Submit(client, "a");
  for (int lost = 0; lost < 10; ++lost) ASSERT_NE(Join()->Take(0), nullptr);
  for (int lost = 0; lost < 3; ++lost) {
    EXPECT_THAT(client.Collect(0), IsEmpty());
    const auto worker = Join();
    ASSERT_NE(worker->Take(0), nullptr);
    worker->Start();
  }
  EXPECT_THAT(client.Collect(0).at(0).given_up, testing::Optional(HasSubstr("3 attempts")));
  EXPECT_EQ(Join()->Take(0), nullptr);
}

TEST_F(FleetTest, OneBrokenWorkerCannotUseUpAJobsAttempts) {
  const auto broken = Join();
  const auto sound = Join();
  Submit(client, "a");
  broken->Take(0);
  broken->Fail("no disk");
  EXPECT_EQ(broken->Take(0), nullptr);
  EXPECT_NE(sound->Take(0), nullptr);
}

TEST_F(FleetTest, AWorkerThatConnectsAgainReplacesItsFormerSelf) {
  const std::string id = NewId();
  Submit(client, "a");
  const auto former = Join(Zen(), id);
  former->Take(0);
  const auto latter = Join(Zen(), id);
  EXPECT_EQ(fleet.Workers().size(), 1);
  EXPECT_EQ(hang_ups, 1);
  EXPECT_NE(latter->Take(0), nullptr);
}

TEST_F(FleetTest, AClientThatGoesTakesItsJobsAndGivesBackItsRoom) {
  const auto worker = Join();
  {
    Fleet::Client other(fleet, "b", Zen());
    Submit(other, std::string(500, 'b'), 2);
    worker->Take(0);
    EXPECT_THAT([&] { Submit(client, "a"); }, ThrowsMessage<RpcError>(HasSubstr("queue is full")));
  }
  EXPECT_FALSE(worker->Heartbeat());
  EXPECT_EQ(worker->Take(0), nullptr);
  Submit(client, std::string(1000, 'a'));
}

TEST_F(FleetTest, TheNumberOfWorkersIsBounded) {
  std::deque<std::unique_ptr<Fleet::Worker>> workers;
  while (workers.size() < 6) workers.push_back(Join());
  EXPECT_THAT([&] { Join(); }, ThrowsMessage<RpcError>(HasSubstr("limit of 6 workers")));
}

}  // namespace
}  // namespace tunesmith
