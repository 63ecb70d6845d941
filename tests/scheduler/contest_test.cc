#include <gmock/gmock.h>

#include <array>
#include <cmath>
#include <numeric>

#include "compiler/jobs.h"
#include "compiler/ops/control.h"
#include "compiler/ops/operators.h"
#include "compiler/targets.h"
#include "scheduler/lineup.h"
#include "scheduler/whole_model.h"
#include "tests/harness/test_graph.h"
#include "tunedb/sqlite_store.h"

namespace tunesmith {
namespace {

using testing::DoubleNear;
using testing::ElementsAre;
using testing::IsEmpty;
using testing::Pair;

ValueRef Dense(TestGraph& graph, const ValueRef& input, int64_t columns) {
  return graph.Apply("MatMul", {input, graph.Weights({*AsInteger(input->shape.back()), columns})});
}

// A layer between each two widths.
Model Chain(const Dims& widths) {
  TestGraph graph;
  ValueRef value = graph.Input({16, widths[0]});
  for (size_t layer = 1; layer < widths.size(); ++layer) value = Dense(graph, value, widths[layer]);
  return graph.Finish({value});
}

int TaskOf(const Model& model, const std::string& key) {
  const auto has_key = [&](const Task& task) { return task.workload.key == key; };
  return static_cast<int>(std::ranges::find_if(model.tasks, has_key) - model.tasks.begin());
}

std::vector<std::set<int>> FollowersOfTasks(const Model& model) {
  std::vector<std::set<int>> tasks(model.tasks.size());
  for (const auto& [key, followers] : FollowersIn(model)) {
    for (const std::string& follower : followers)
      tasks[TaskOf(model, key)].insert(TaskOf(model, follower));
  }
  return tasks;
}

TEST(FollowersTest, TheyReadAKernelThroughViewsOrRunNext) {
  TestGraph graph;
  const ValueRef input = graph.Input({16, 8});
  const ValueRef first = Dense(graph, input, 24);
  const ValueRef aside = Dense(graph, Dense(graph, input, 32), 40);
  const ValueRef view = graph.Apply("Reshape", {first, TestGraph::Integers({8, 48})});
  EXPECT_THAT(FollowersOfTasks(graph.Finish({aside, Dense(graph, view, 56)})),
              ElementsAre(ElementsAre(1, 3), ElementsAre(2), ElementsAre(3), IsEmpty()));
}

TEST(FollowersTest, ATaskHasThoseOfAllItsPlaces) {
  EXPECT_THAT(FollowersOfTasks(Chain({8, 16, 8, 16, 16, 16})),
              ElementsAre(ElementsAre(1, 2), ElementsAre(0), IsEmpty()));
}

TEST(FollowersTest, TheyAreFoundIntoALoopAroundItAndOutOfIt) {
  TestGraph graph;
  const auto body = [&](GraphBuilder& builder, const Expr&, const Values& carried) {
    const auto dense = [&](const ValueRef& input, const Dims& dims) {
      return Call(builder, 21, {input, graph.Weights(dims)}, {true}, {})
          .Apply(*FindOperator("MatMul"))[0];
    };
    return ops::Iteration{{dense(dense(carried[0], {16, 24}), {24, 16})}};
  };
  const ValueRef first = Dense(graph, graph.Input({16, 8}), 16);
  const ValueRef last = ops::Loop(graph.builder(), 3, Bool(true), {first}, body)[0];
  const std::vector<std::set<int>> followers =
      FollowersOfTasks(graph.Finish({Dense(graph, last, 40)}));
  ASSERT_EQ(followers.size(), 4);
  EXPECT_TRUE(followers[0].contains(1));
  EXPECT_THAT(followers[1], ElementsAre(2));
  EXPECT_THAT(followers[2], ElementsAre(1, 3));
}

class LineupTest : public testing::Test {
 protected:
  // Each task takes so many seconds, and has so many contenders, whose versions are their ranks.
  void Draw(const Model& model, const std::vector<std::pair<double, int>>& sizes) {
    for (const auto& [seconds, contenders] : sizes) {
      tasks.push_back({.task = &model.tasks[tasks.size()], .anchor_seconds = seconds});
      for (int rank = 0; rank < contenders; ++rank) tasks.back().contenders.push_back({"", rank});
    }
    lineup = DrawLineup(tasks, FollowersIn(model));
  }

  // Pairs of a task and a rank.
  std::map<int, int> EntriesOf(size_t library) const {
    std::map<int, int> entries;
    for (const Lineup::Entry& entry : lineup.entries) {
      if (entry.library == library)
        entries[static_cast<int>(entry.tuned - tasks.data())] = entry.schedule.version;
    }
    return entries;
  }

  std::vector<TunedTask> tasks;
  Lineup lineup;
};

TEST_F(LineupTest, NeighboursAreApartAndOthersShareALibrary) {
  Draw(Chain({8, 16, 24, 32, 40}), {{1, 1}, {1, 1}, {1, 1}, {1, 1}});
  EXPECT_EQ(lineup.libraries, 3);
  EXPECT_THAT(EntriesOf(1), ElementsAre(Pair(0, 0), Pair(2, 0)));
  EXPECT_THAT(EntriesOf(2), ElementsAre(Pair(1, 0), Pair(3, 0)));
}

TEST_F(LineupTest, KernelsWithOneReaderAreApart) {
  TestGraph graph;
  const ValueRef left = Dense(graph, graph.Input({16, 8}), 24);
  const ValueRef right = Dense(graph, Dense(graph, graph.Input({24, 32}), 40), 48);
  Draw(graph.Finish({graph.Apply("MatMul", {left, right})}), {{2, 1}, {1, 0}, {1, 1}, {1, 0}});
  EXPECT_THAT(EntriesOf(1), ElementsAre(Pair(0, 0)));
  EXPECT_THAT(EntriesOf(2), ElementsAre(Pair(2, 0)));
}

TEST_F(LineupTest, ScarcePlacesGoToTheMostTimeAtStake) {
  Draw(Chain({8, 16, 24}), {{1, 3}, {10, 3}});
  EXPECT_EQ(lineup.libraries, kMaxContestLibraries);
  EXPECT_THAT(EntriesOf(1), ElementsAre(Pair(1, 0)));
  EXPECT_THAT(EntriesOf(2), ElementsAre(Pair(1, 1)));
  EXPECT_THAT(EntriesOf(3), ElementsAre(Pair(0, 0)));
  EXPECT_THAT(EntriesOf(4), ElementsAre(Pair(1, 2)));
}

TEST_F(LineupTest, NoMoreKernelsAreTimedThanAJobMayName) {
  Dims widths(kMaxProfiledKernels + 10);
  std::iota(widths.begin(), widths.end(), 2);
  Draw(Chain(widths), std::vector(widths.size() - 1, std::pair(1.0, 1)));
  EXPECT_EQ(lineup.kernels.size(), kMaxProfiledKernels);
}

// Two layers, each with one contender, and a measurer that finds out from a library's code which of
// the contenders it has.
class ContestTest : public testing::Test, public Measurer {
 protected:
  static constexpr double kTick = 0x1p-20;  // About a microsecond.

  // The ticks of each layer, given which of them have their contenders.
  using Script = std::function<std::array<double, 2>(bool writer, bool reader)>;

  void Run(Script times) {
    script = std::move(times);
    for (const Task& task : model.tasks) {
      const auto space = std::make_shared<ScheduleSpace>(task.workload, target);
      const Schedule contender = space->Adapt({"stages"}).value();
      code.push_back(BuildCandidate(space->Lower(contender), target).kernel.bytes);
      tasks.push_back({.task = &task,
                       .space = space,
                       .anchor = space->fallback(),
                       .anchor_seconds = kTick,
                       .winner = {KeyFor(task.workload, target)},
                       .contenders = {contender}});
    }
    ModelRunner runner(model, std::nullopt, target, target.threads, *this);
    ConfirmInModel(runner, {.target = target, .store = store, .measurer = *this}, HUGE_VAL, tasks);
  }

  bool ContenderWon(int task) const {
    return tasks[task].winner.schedule == tasks[task].contenders[0];
  }

  size_t Capacity() const override { return 1; }
  void Submit(uint64_t, Job) override { ADD_FAILURE() << "a kernel was timed alone"; }
  std::vector<Result> Collect() override { return {}; }

  ModelMeasurement MeasureModel(const ModelJob& job) override {
    ModelMeasurement result;
    for (size_t turn = 0; turn < 12 * job.libraries.size(); ++turn) {
      const MappedFile library(job.libraries[turn % job.libraries.size()]);
      const auto has = [&](int task) {
        return library.bytes().find(code[task]) != std::string::npos;
      };
      const std::array<double, 2> times = script(has(0), has(1));
      std::vector<double>& columns = result.turns.emplace_back(1, (times[0] + times[1]) * kTick);
      for (const std::string& key : job.kernels)
        columns.push_back(times[TaskOf(model, key)] * kTick);
    }
    return result;
  }

  TemporaryFolder folder;
  SqliteStore store{folder.path() / "tune.db", SqliteStore::Mode::kWrite};
  Target target = ResolveTarget("cpu");
  Model model = Chain({64, 32, 48});
  std::vector<TunedTask> tasks;
  std::vector<std::string> code;
  Script script;
};

// With both contenders in one library, the writer's would win and the reader's would lose.
TEST_F(ContestTest, AWriterIsChargedWithWhatItCostsItsReader) {
  Run([](bool writer, bool reader) {
    return std::array{writer ? 0.9 : 1, (reader ? 0.8 : 1) + (writer ? 0.5 : 0)};
  });
  EXPECT_FALSE(ContenderWon(0));
  EXPECT_TRUE(ContenderWon(1));
  EXPECT_DOUBLE_EQ(tasks[1].winner.ratio, 0.8);
}

// With both in one library, the writer's would lose and the reader's would win.
TEST_F(ContestTest, AWriterIsCreditedWithWhatItSavesItsReader) {
  Run([](bool writer, bool reader) {
    return std::array{writer ? 1.1 : 1, (reader ? 2.2 : 2) - (writer ? 0.5 : 0)};
  });
  EXPECT_TRUE(ContenderWon(0));
  EXPECT_FALSE(ContenderWon(1));
  EXPECT_THAT(tasks[0].winner.ratio, DoubleNear(0.6, 1e-9));
  EXPECT_DOUBLE_EQ(tasks[0].winner.seconds, 1.1 * kTick);
}

TEST_F(ContestTest, ARatioStaysPositiveHoweverMuchIsSaved) {
  Run([](bool writer, bool) { return std::array{1.0, writer ? 5.0 : 10.0}; });
  EXPECT_TRUE(ContenderWon(0));
  EXPECT_GT(tasks[0].winner.ratio, 0);
}

TEST_F(ContestTest, AWriterSavesNoMoreThanItsOutputTakesToMove) {
  Run([](bool writer, bool) { return std::array{writer ? 120.0 : 100, writer ? 900.0 : 1000}; });
  EXPECT_FALSE(ContenderWon(0));
}

TEST_F(ContestTest, ALibraryThatIsFasterThroughoutFlattersNoContender) {
  Run([](bool, bool reader) { return reader ? std::array{0.7, 0.7 * 1.1} : std::array{1.0, 1.0}; });
  EXPECT_FALSE(ContenderWon(1));
}

TEST_F(ContestTest, TheNoiseOfALargeReaderIsNotLaidOnASmallWriter) {
  Random random;
  Run([&](bool writer, bool) {
    return std::array{writer ? 0.9 : 1, 100 * std::lognormal_distribution<>(0, 0.05)(random)};
  });
  EXPECT_DOUBLE_EQ(tasks[0].winner.ratio, 0.9);
}

}  // namespace
}  // namespace tunesmith
