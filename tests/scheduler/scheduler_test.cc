#include "scheduler/scheduler.h"

#include <gmock/gmock.h>

#include <cmath>
#include <set>

#include "compiler/targets.h"
#include "measure/bench.h"
#include "scheduler/gain.h"
#include "scheduler/thread_split.h"
#include "scheduler/whole_model.h"
#include "support/arithmetic.h"
#include "tests/harness/test_graph.h"
#include "tunedb/sqlite_store.h"

namespace tunesmith {
namespace {

// Runs nothing, and reports what a test tells it to. Results come back in a random order.
class SimulatedMeasurer final : public Measurer {
 public:
  size_t Capacity() const override { return capacity; }

  void Submit(uint64_t id, Job job) override {
    ++jobs;
    Measurement result{.seconds = job.problem.flops * 1e-10};
    if (script) script(job, result);
    outstanding_.push_back({id, "simulated", result});
  }

  std::vector<Result> Collect() override {
    depths.push_back(static_cast<double>(outstanding_.size()));
    std::ranges::shuffle(outstanding_, random_);
    const Result result = outstanding_.back();
    outstanding_.pop_back();
    return {result};
  }

  ModelMeasurement MeasureModel(const ModelJob& job) override {
    ++model_jobs;
    ModelMeasurement result;
    for (size_t turn = 0; turn < 12 * job.libraries.size(); ++turn) {
      for (double& seconds : result.turns.emplace_back(1 + job.kernels.size()))
        seconds = time_in_model(turn % job.libraries.size());
    }
    return result;
  }

  void DropOutstanding() { outstanding_.clear(); }

  size_t capacity = 1;
  int jobs = 0;
  int model_jobs = 0;
  std::function<double(size_t library)> time_in_model;
  std::vector<double> depths;  // How many jobs were outstanding at each wait.
  std::function<void(const Job&, Measurement&)> script;

 private:
  std::vector<Result> outstanding_;
  Random random_;
};

// One large layer and one tiny one.
Model TwoLayers() {
  TestGraph graph;
  const ValueRef hidden = graph.Apply("MatMul", {graph.Input({48, 512}), graph.Weights({512, 32})});
  return graph.Finish({graph.Apply("MatMul", {hidden, graph.Weights({32, 8})})});
}

bool IsConfirmation(const Job& job) {
  return job.anchor && job.give_up_ratio == Job().give_up_ratio;
}

// The parameter is the measurer's capacity.
class SchedulerTest : public testing::TestWithParam<size_t> {
 protected:
  SchedulerTest() { measurer.capacity = GetParam(); }

  TuningResult Tune(int64_t trials, bool early_stop = false) {
    measurer.DropOutstanding();  // A run that fails leaves jobs behind, as its process ends.
    return TuneWorkloads({PortfolioOf(model)}, Worth::kSeconds, Context(),
                         {.trials = trials, .early_stop = early_stop});
  }
  TuningContext Context() {
    return {.target = target,
            .store = store,
            .measurer = measurer,
            .build_threads = 2,
            .roofline = roofline};
  }
  Key KeyOfTask(int task) const { return KeyFor(model.tasks[task].workload, target); }
  std::vector<Record> RecordsOfTask(int task) {
    return store.Lookup({KeyOfTask(task)}, Neighbours::kOnMiss)[0];
  }
  Schedule Fallback(int task) const {
    return ScheduleSpace(model.tasks[task].workload, target).fallback();
  }

  TemporaryFolder folder;
  SqliteStore store{folder.path() / "tune.db", SqliteStore::Mode::kWrite};
  SimulatedMeasurer measurer;
  Target target = ResolveTarget("cpu:znver3");
  Model model = TwoLayers();
  std::optional<Roofline> roofline;
};

INSTANTIATE_TEST_SUITE_P(AloneAndInAFleet, SchedulerTest, testing::Values(1, 12));

TEST_P(SchedulerTest, AWorkloadOfTwoPortfoliosIsTunedOnceAndAsTheLargerHasIt) {
  const Task* large = model.tasks.data();
  const Task* tiny = &model.tasks[1];
  std::map<double, std::set<int64_t>> model_bytes;
  measurer.script = [&](const Job& job, Measurement&) {
    model_bytes[job.problem.flops].insert(job.model_bytes);
  };
  const TuningResult result = TuneWorkloads({{{large, tiny}, 10}, {{large}, 20}}, Worth::kSeconds,
                                            Context(), {.trials = 30, .early_stop = false});
  EXPECT_EQ(result.tasks[0][0].trials, result.tasks[1][0].trials);
  EXPECT_EQ(result.tasks[0][0].trials + result.tasks[0][1].trials, 30);
  EXPECT_THAT(model_bytes[FlopsOf(large->workload)], testing::ElementsAre(20));
  EXPECT_THAT(model_bytes[FlopsOf(tiny->workload)], testing::ElementsAre(10));
}

TEST_P(SchedulerTest, ASmallModelCountsAsMuchAsALargeOneUnlessSecondsCount) {
  const Portfolios both = {{{model.tasks.data()}}, {{&model.tasks[1]}}};
  const auto trials_of_small = [&](Worth worth) {
    return TuneWorkloads(both, worth, Context(),
                         {.trials = worth == Worth::kSeconds ? 30 : 50, .early_stop = false})
        .tasks[1][0]
        .trials;
  };
  EXPECT_LE(trials_of_small(Worth::kSeconds), 2);
  EXPECT_GT(trials_of_small(Worth::kShareOfModel), 8);
}

TEST_P(SchedulerTest, TheMeasurerIsKeptFullAndNeverOverfilled) {
  EXPECT_EQ(Tune(60).total_trials, 60);
  EXPECT_EQ(std::ranges::max(measurer.depths), GetParam());
  EXPECT_EQ(Median(measurer.depths), GetParam());
  EXPECT_EQ(store.Trials(KeyOfTask(0)).size() + store.Trials(KeyOfTask(1)).size(), measurer.jobs);
}

TEST_P(SchedulerTest, AFirstJobThatCostsWorkersEndsTheRunAtOnce) {
  measurer.script = [](const Job&, Measurement& result) {
    result = {Outcome::kGivenUp, "lost three"};
  };
  EXPECT_THAT([&] { Tune(2000); },
              testing::ThrowsMessage<UserError>(testing::HasSubstr("lost three")));
  EXPECT_LE(measurer.jobs, 2);
  measurer.script = nullptr;
  EXPECT_EQ(Tune(0).tasks[0][0].winner.schedule, Fallback(0));
}

TEST_P(SchedulerTest, EveryWorkloadGetsARecordWhateverTheBudget) {
  EXPECT_EQ(Tune(0).total_trials, 2);
  for (const int task : {0, 1}) EXPECT_EQ(RecordsOfTask(task).at(0).key, KeyOfTask(task));
}

TEST_P(SchedulerTest, TheBudgetIsATotalAndGoesWhereTheTimeIs) {
  EXPECT_EQ(Tune(21).new_trials, 21);
  const int jobs = measurer.jobs;
  EXPECT_EQ(Tune(21).new_trials, 0);
  EXPECT_EQ(measurer.jobs, jobs);
  const TuningResult result = Tune(50);
  EXPECT_EQ(result.new_trials, 29);
  EXPECT_EQ(result.total_trials, 50);
  EXPECT_GT(result.tasks[0][0].trials, 3 * result.tasks[0][1].trials);
}

TEST_P(SchedulerTest, AWorkloadAtItsBoundGivesWayToASmallerOneFarFromIt) {
  roofline = {.flops_per_second = 1e10, .bytes_per_second = 1e15};
  const double large = FlopsOf(model.tasks[0].workload);
  measurer.script = [&](const Job& job, Measurement& result) {
    result.seconds = large * (job.problem.flops == large ? 1e-10 : 0.6e-10);
  };
  const TuningResult result = Tune(50);
  EXPECT_GT(result.tasks[0][1].trials, 2 * result.tasks[0][0].trials);
}

TEST_P(SchedulerTest, NoCodeIsTimedTwiceAsATrial) {
  std::set<std::string> seen;
  measurer.script = [&](const Job& job, Measurement&) {
    std::string code = job.candidate.kernel.bytes;
    for (const PackingCode& packing : job.candidate.packings) code += packing.code.bytes;
    EXPECT_TRUE(seen.insert(code).second || IsConfirmation(job));
  };
  model = DenseModel(4, 4, 4);
  const TuningResult result = Tune(60);
  EXPECT_EQ(result.total_trials, seen.size());
}

// Alone, every candidate is faster than its anchor.
class InModelTest : public SchedulerTest {
 protected:
  InModelTest() {
    target = ResolveTarget("cpu");
    measurer.script = [](const Job& job, Measurement& result) {
      if (job.anchor) result.ratio = 0.8;
    };
  }

  std::vector<TunedTask> TuneAndConfirm(int64_t trials) {
    std::vector<TunedTask> tasks = Tune(trials).tasks[0];
    ModelRunner runner(model, std::nullopt, target, target.threads, measurer);
    ConfirmInModel(runner, Context(), HUGE_VAL, tasks);
    return tasks;
  }
};

INSTANTIATE_TEST_SUITE_P(Alone, InModelTest, testing::Values(1));

TEST_P(InModelTest, AWinnerHasToHoldUpInsideTheModel) {
  measurer.time_in_model = [](size_t library) { return library == 0 ? 1 : 1.1; };
  for (const int64_t trials : {12, 24}) {
    const std::vector<TunedTask> tasks = TuneAndConfirm(trials);
    for (const int task : {0, 1}) {
      EXPECT_EQ(RecordsOfTask(task)[0].schedule, Fallback(task));
      EXPECT_EQ(tasks[task].tuned_seconds(), tasks[task].untuned_seconds());
    }
  }
}

TEST_P(InModelTest, AStoppedRunIsConfirmedByTheNextAndOnlyOnce) {
  model = DenseModel(48, 512, 32);
  measurer.time_in_model = [](size_t library) { return library == 0 ? 1 : 0.9; };
  EXPECT_EQ(Tune(12).tasks[0][0].winner.ratio, 0.8);
  for (int run = 0; run < 2; ++run) {
    EXPECT_DOUBLE_EQ(TuneAndConfirm(12)[0].winner.ratio, 0.9);
    EXPECT_EQ(measurer.model_jobs, 1);
  }
}

// Each run has 5% of noise, on a machine that drifts by 30%. The luckiest of the trials looks far
// faster than it is, and neither the table nor the verdict may repeat that.
TEST_P(InModelTest, IdenticalCandidatesShowNoSpeedUpUnderNoiseAndDrift) {
  Random random;
  double clock = 0;
  const auto run_once = [&] {
    return 1e-3 * (1 + 0.3 * std::sin(++clock / 200)) *
           std::lognormal_distribution<>(0, 0.05)(random);
  };
  double luckiest = 1;
  measurer.script = [&](const Job& job, Measurement& result) {
    Job by_runs = job;
    by_runs.min_seconds = 0;
    result = TimeAgainstAnchor(by_runs, run_once, run_once);
    luckiest = std::min(luckiest, result.ratio);
  };
  measurer.time_in_model = [&](size_t) { return run_once(); };
  for (const TunedTask& tuned : TuneAndConfirm(100))
    EXPECT_GT(tuned.winner.ratio, (1 + luckiest) / 2);
  EXPECT_LT(luckiest, 0.95);
  EXPECT_TRUE(GainOf(measurer.MeasureModel({.libraries = {"untuned", "tuned"}})).within_noise);
}

// Each turn has 5% of noise, on a machine that drifts by 30%.
TEST(GainTest, IdenticalModelsShowNoSpeedUpAndAFasterOneDoes) {
  Random random;
  const auto claims = [&](double speedup) {
    int count = 0;
    for (int run = 0; run < 200; ++run) {
      ModelMeasurement measurement;
      for (int turn = 0; turn < 60; ++turn) {
        const double noise = std::lognormal_distribution<>(0, 0.05)(random);
        measurement.turns.push_back(
            {(1 + 0.3 * std::sin(run + turn / 20.0)) * noise / (turn % 2 == 1 ? speedup : 1)});
      }
      count += GainOf(measurement).within_noise ? 0 : 1;
    }
    return count;
  };
  EXPECT_LE(claims(1), 4);
  EXPECT_GE(claims(1.12), 196);
}

TEST_P(SchedulerTest, ANearWinnerThatSplitsItsOutputInAnotherWayContends) {
  target.threads = 2;
  model = DenseModel(96, 64, 256);
  const Workload& workload = model.tasks[0].workload;
  const ScheduleSpace space(workload, target);
  const auto split_of = [&](const Schedule& schedule) {
    return SplitOf(space.Lower(schedule).kernel, workload, target.threads);
  };
  const auto add = [&](ThreadSplit split, Timing timing, double ratio) {
    Random random;
    Schedule schedule = space.Sample(random);
    while (split_of(schedule) != split || schedule == space.fallback())
      schedule = space.Sample(random);
    store.Add({{NewId(),
                KeyOfTask(0),
                "",
                schedule,
                space.fallback(),
                timing,
                {.seconds = 1e-3 * ratio, .ratio = ratio}}});
    return schedule;
  };
  measurer.script = [](const Job&, Measurement& result) { result.ratio = 0.5; };
  const Schedule winner = add(ThreadSplit::kStretches, Timing::kLong, 0.5);
  add(ThreadSplit::kNone, Timing::kBrief, 0.7);
  EXPECT_THAT(Tune(0).tasks[0][0].contenders, testing::ElementsAre(winner));
  const Schedule near = add(ThreadSplit::kInterleaved, Timing::kBrief, 0.53);
  EXPECT_THAT(Tune(0).tasks[0][0].contenders, testing::ElementsAre(winner, near));
}

TEST_P(SchedulerTest, APlateauEndsTheRunAndAlsoItsRepeat) {
  const TuningResult result = Tune(2000, true);
  EXPECT_EQ(result.ending, Ending::kPlateau);
  EXPECT_LT(result.total_trials, 200);
  EXPECT_EQ(Tune(2000, true).new_trials, 0);
}

TEST_P(SchedulerTest, ALuckyTrialIsNotPromoted) {
  measurer.script = [](const Job& job, Measurement& result) {
    if (job.anchor) result.ratio = IsConfirmation(job) ? 1.05 : 0.5;
  };
  EXPECT_EQ(Tune(20).tasks[0][0].winner.schedule, Fallback(0));
}

TEST_P(SchedulerTest, AConfirmedGainIsPromotedAndSeenRepeatedly) {
  measurer.script = [](const Job& job, Measurement& result) {
    if (job.anchor) result.ratio = 0.8;
  };
  const TunedTask tuned = Tune(20).tasks[0][0];
  EXPECT_NE(tuned.winner.schedule, Fallback(0));
  EXPECT_DOUBLE_EQ(tuned.tuned_seconds() / tuned.untuned_seconds(), 0.8);
  EXPECT_GE(RecordsOfTask(0)[0].confirmations, 2);
}

TEST_P(SchedulerTest, FailuresAreStoredWithTheirCauseAndTheRunGoesOn) {
  measurer.script = [&](const Job&, Measurement& result) {
    if (measurer.jobs % 2 == 1) result = {Outcome::kCrashed, "planted"};
  };
  EXPECT_EQ(Tune(20).total_trials, 20);
  const std::vector<Trial> trials = store.Trials(KeyOfTask(0));
  EXPECT_EQ(trials[0].schedule, Fallback(0));
  EXPECT_EQ(trials[0].measurement.cause, "planted");
  EXPECT_NE(RecordsOfTask(0).at(0).schedule, Fallback(0));
}

TEST_P(SchedulerTest, AFailureOfTheReferenceCostsNoScheduleItsTurn) {
  const Measurement crash{Outcome::kGivenUp, "the reference crashed: planted"};
  measurer.script = [&](const Job&, Measurement& result) { result = crash; };
  EXPECT_THAT([&] { Tune(2000); },
              testing::ThrowsMessage<UserError>(testing::HasSubstr(crash.cause)));
  EXPECT_LE(measurer.jobs, 4);

  measurer.jobs = 0;
  measurer.script = [&](const Job& job, Measurement& result) {
    if (measurer.jobs == 1 || job.anchor) result = crash;
  };
  const TuningResult result = Tune(10);
  for (const int task : {0, 1}) EXPECT_EQ(result.tasks[0][task].anchor, Fallback(task));
  measurer.script = nullptr;
  EXPECT_EQ(Tune(10).new_trials, 8);
}

TEST_P(SchedulerTest, AnAnchorThatCrashesIsBarredInPlaceOfTheCandidate) {
  model = DenseModel(48, 512, 32);
  std::optional<Candidate> first;
  measurer.script = [&](const Job& job, Measurement& result) {
    if (!first) first = job.candidate;
    if (job.anchor == first) result = {Outcome::kGivenUp, "the anchor failed by itself: planted"};
  };
  const TunedTask tuned = Tune(30).tasks[0][0];
  EXPECT_NE(tuned.anchor, Fallback(0));
  EXPECT_EQ(tuned.winner.anchor, tuned.anchor);
  const std::vector<Trial> faults = store.Faults({KeyOfTask(0)});
  ASSERT_EQ(faults.size(), 1);
  EXPECT_EQ(faults[0].schedule, Fallback(0));
}

TEST_P(SchedulerTest, WhatIsWrongInAModelIsReplacedThoughTheBudgetIsSpent) {
  model = DenseModel(48, 512, 32);
  measurer.script = [](const Job& job, Measurement& result) {
    if (job.anchor) result.ratio = 1.1;
  };
  std::set<Schedule> wrong;
  for (int round = 0; round < 4; ++round) {
    const TunedTask tuned = Tune(3).tasks[0][0];
    EXPECT_FALSE(wrong.contains(tuned.anchor));
    EXPECT_TRUE(wrong.insert(tuned.winner.schedule).second);
    EXPECT_EQ(RecordsOfTask(0).at(0).schedule, tuned.winner.schedule);
    store.Add({{.id = NewId(),
                .key = KeyOfTask(0),
                .schedule = tuned.winner.schedule,
                .anchor = tuned.anchor,
                .timing = Timing::kInModel,
                .measurement = {Outcome::kWrong}}});
  }
}

TEST_P(SchedulerTest, LeadersUnderTwoAnchorsAreComparedOnceThoughTheBudgetIsSpent) {
  model = DenseModel(48, 512, 32);
  const std::vector<Schedule> others =
      ScheduleSpace(model.tasks[0].workload, target).Neighbours(Fallback(0));
  const auto add = [&](const Schedule& schedule, const Schedule& anchor, double ratio, double ms) {
    store.Add({{NewId(),
                KeyOfTask(0),
                "",
                schedule,
                anchor,
                Timing::kLong,
                {.seconds = ms / 1000, .ratio = ratio}}});
  };
  // The second was timed on a slow day.
  add(others.at(0), Fallback(0), 0.9, 0.9);
  add(others.at(1), others.at(2), 0.95, 2);
  measurer.script = [](const Job&, Measurement& result) { result.ratio = 0.7; };
  ASSERT_EQ(RecordsOfTask(0)[0].schedule, others[0]);
  EXPECT_EQ(Tune(0).tasks[0][0].winner.schedule, others[1]);
  EXPECT_EQ(RecordsOfTask(0)[0].schedule, others[1]);
  const int jobs = measurer.jobs;
  Tune(0);
  EXPECT_EQ(measurer.jobs, jobs);
}

TEST_P(SchedulerTest, ARecordUnderAnAnchorOfAnOlderVersionIsTimedAgainstTheFallback) {
  model = DenseModel(48, 512, 32);
  const Schedule legal = ScheduleSpace(model.tasks[0].workload, target).Adapt({"stages"}).value();
  Schedule old = Fallback(0);
  --old.version;
  store.Add(
      {{NewId(), KeyOfTask(0), "", legal, old, Timing::kLong, {.seconds = 1e-9, .ratio = 0.5}}});
  measurer.script = [](const Job& job, Measurement& result) {
    if (job.anchor) result.ratio = 2;
  };
  const TunedTask tuned = Tune(0).tasks[0][0];
  EXPECT_EQ(tuned.anchor, Fallback(0));
  EXPECT_EQ(tuned.winner.schedule, Fallback(0));
  EXPECT_EQ(RecordsOfTask(0)[0].schedule, Fallback(0));
}

TEST_P(SchedulerTest, IfEveryTrialFailsItStopsEarlyWithTheRealError) {
  measurer.script = [](const Job&, Measurement& result) {
    result = {Outcome::kWrong, "the real error"};
  };
  EXPECT_THAT([&] { Tune(2000); },
              testing::ThrowsMessage<UserError>(testing::HasSubstr("the real error")));
  EXPECT_LE(measurer.jobs, 8 * std::min(measurer.capacity, model.tasks.size()));

  // The fault was the machine's, and is mended.
  measurer.script = nullptr;
  EXPECT_EQ(Tune(12).tasks[0].size(), 2);
}

}  // namespace
}  // namespace tunesmith
