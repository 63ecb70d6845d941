#include "scheduler/model_tuner.h"

#include <gtest/gtest.h>

#include "compiler/targets.h"
#include "tests/harness/test_graph.h"
#include "tunedb/sqlite_store.h"

namespace tunesmith {
namespace {

// Runs nothing, and moves a clock on by as long as a model's job would take.
class SlowModelMeasurer final : public Measurer {
 public:
  static constexpr double kRunSeconds = 1000;

  size_t Capacity() const override { return 1; }
  void Submit(uint64_t id, Job job) override {
    outstanding_ = {id, "simulated", {.seconds = 1e-3, .ratio = job.anchor ? 0.8 : 1}};
  }
  std::vector<Result> Collect() override { return {outstanding_}; }

  ModelMeasurement MeasureModel(const ModelJob& job) override {
    const double round = kRunSeconds * static_cast<double>(job.libraries.size());
    clock += round + (job.seconds > 0 ? std::max(job.seconds, 5 * round) : 0);
    contests += job.kernels.empty() ? 0 : 1;
    return {.seconds = std::vector(job.libraries.size(), kRunSeconds)};
  }

  double clock = 0;
  int contests = 0;

 private:
  Result outstanding_;
};

class TimeLimitTest : public testing::Test {
 protected:
  // The search takes all the time that it is given. Returns how much that was.
  double TuneWithin(double limit) {
    const TuningContext context{.target = target, .store = store, .measurer = measurer};
    ModelTuner tuner(
        {{.model = &model, .choose = [&] { return ChooseSchedules(model, target, {}); }}}, context,
        [&] { return limit - measurer.clock; });
    const double search = tuner.SearchSeconds().value();
    TuningResult result = tuner.Search({.trials = 8}, {});
    measurer.clock += search;
    EXPECT_EQ(tuner.Conclude(result).at(0).verdict, Verdict::kRight);
    return search;
  }

  TemporaryFolder folder;
  SqliteStore store{folder.path() / "tune.db", SqliteStore::Mode::kWrite};
  SlowModelMeasurer measurer;
  Target target = ResolveTarget("cpu");
  Model model = DenseModel(8, 32, 32);
};

TEST_F(TimeLimitTest, TheStepsAfterTheSearchAreWithinTheLimit) {
  constexpr double kLimit = 200 * SlowModelMeasurer::kRunSeconds;
  EXPECT_GT(TuneWithin(kLimit), 0.75 * kLimit);
  EXPECT_LE(measurer.clock, kLimit);
  EXPECT_EQ(measurer.contests, 1);
}

TEST_F(TimeLimitTest, AShortLimitLeavesTheContestToTheNextRun) {
  constexpr double kLimit = 30 * SlowModelMeasurer::kRunSeconds;
  EXPECT_GT(TuneWithin(kLimit), 0.4 * kLimit);
  EXPECT_LE(measurer.clock, kLimit);
  EXPECT_EQ(measurer.contests, 0);
}

}  // namespace
}  // namespace tunesmith
