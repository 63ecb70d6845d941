// Holds the kernels of open workloads to their definitions, at sizes that they do not expect.

#include <gtest/gtest.h>

#include "compiler/sketches/space.h"
#include "support/accuracy.h"
#include "tests/harness/draw_open.h"
#include "tests/harness/execute.h"
#include "tests/harness/property.h"
#include "tests/harness/test_graph.h"

namespace tunesmith {
namespace {

// With a `sketch`, that must fit the model's first workload, and only that is run.
void ExpectRightAtAnySize(int cases, ValueRef (*draw)(TestGraph&), const std::string& sketch = "") {
  CheckProperty(cases, [&] {
    Target target = HostWithLanes(DrawFrom<int>({4, 8, 16}), static_cast<int>(Draw(1, 3)));
    // The name only tunes the order of this machine's instructions.
    if (sketch == "paired") target.name = "cpu:znver3";
    TestGraph graph;
    Random random(Draw(0, 1 << 30));
    for (const Task& task : graph.Finish({draw(graph)}).tasks) {
      const Workload& open = task.workload;
      Check(!open.samples.empty(), "it has no samples: " + open.key);
      const ScheduleSpace space(open, target);
      Check(space.Adapt({"stages"}).has_value(), "a judge would lack its witness: " + open.key);
      Schedule schedule = DrawFlag() ? space.fallback() : space.Sample(random);
      Check(sketch.empty() || space.Adapt({sketch}), sketch + " does not fit " + open.key);
      while (!sketch.empty() && schedule.sketch != sketch) schedule = space.Sample(random);
      const Program program = space.Lower(schedule);
      for (const int64_t most : {2, 20, 45}) {
        const Dims sizes = DrawList(open.sizes.size(), most == 2 ? 0 : 1, most);
        if (FlopsOf(WithSizes(open, ToShape(sizes))) > 5e7) continue;
        const Workload fixed = WithSizes(open, ToShape(sizes));
        const std::vector<Tensor> data = RandomInputs(fixed, 1);
        const auto mismatch = Compare(Execute(fixed, program, target, data, sizes),
                                      Execute(fixed, {LowerReference(fixed, 1)}, target, data))
                                  .mismatch;
        Check(!mismatch, fmt::format("{} at {} under {}: {}", open.key, ToString(sizes),
                                     ToString(schedule), mismatch.value_or("")));
      }
      if (!sketch.empty()) break;
    }
  });
}

TEST(BySizeTest, DenseLayersAreRightAtAnySize) { ExpectRightAtAnySize(16, DrawOpenDense); }
TEST(BySizeTest, ADepthInSlicesIsRightAtAnySize) {
  ExpectRightAtAnySize(12, DrawLargeOpenDense, "contraction");
}
TEST(BySizeTest, PairedProductsAreRightAtAnySize) {
  if (HostWithLanes(4, 1).isa == Isa::kNeon) GTEST_SKIP() << "no Arm target has this sketch";
  ExpectRightAtAnySize(10, DrawLargeOpenDense, "paired");
}
TEST(BySizeTest, AttentionIsRightAtAnySize) { ExpectRightAtAnySize(10, DrawOpenAttention); }
TEST(BySizeTest, DotsAreRightAtAnySize) {
  ExpectRightAtAnySize(12, DrawOpenQueriesAndKeys, "dots");
}
TEST(BySizeTest, AProductWithNoFixedSizeIsRight) { ExpectRightAtAnySize(10, DrawOpenProduct); }
TEST(BySizeTest, ConvolutionsAreRightAtAnySize) { ExpectRightAtAnySize(8, DrawOpenConvolution); }
TEST(BySizeTest, WinogradIsRightAtAnySize) {
  ExpectRightAtAnySize(8, DrawOpenWinograd, "winograd");
}
TEST(BySizeTest, WindowsAreRightAtAnySize) { ExpectRightAtAnySize(12, DrawOpenWindow, "window"); }
TEST(BySizeTest, AttentionRunsInStrips) {
  ExpectRightAtAnySize(8, DrawOpenAttention,
                       "strips:contraction+stages+stages+stages+stages+contraction");
}
TEST(BySizeTest, AChainRunsInStripsAtAnyBatch) {
  ExpectRightAtAnySize(3, DrawOpenMobileBlock, "strips:contraction+window+stages");
}

Model OpenDenseModel() {
  TestGraph graph;
  const ValueRef x = graph.OpenInput({graph.Open({1, 96}), 256});
  return graph.Finish({graph.Apply("MatMul", {x, graph.Weights({256, 512})})});
}

TEST(BySizeTest, ASampleHasTheKeyOfAFixedBuild) {
  const Task open = OpenDenseModel().tasks.at(0);
  ASSERT_EQ(open.samples.size(), 2);
  EXPECT_EQ(open.samples[0].workload.key, DenseModel(1, 256, 512).tasks[0].workload.key);
  EXPECT_EQ(open.samples[1].workload.key, DenseModel(96, 256, 512).tasks[0].workload.key);
}

TEST(BySizeTest, VariantsFollowTheWinnersThatCanShareOnePacking) {
  const ScheduleSpace space(OpenDenseModel().tasks.at(0).workload, HostWithLanes(16, 2));
  const auto winner = [](int64_t rows, int64_t vectors, int64_t unroll) {
    return Schedule{"contraction", 0, {{"rows", rows}, {"vectors", vectors}, {"unroll", unroll}}};
  };
  const Schedule schedule =
      space.FromWinners({{winner(1, 8, 1), winner(1, 3, 2)}, {{"winograd"}, winner(6, 3, 4)}});
  EXPECT_EQ(schedule.decisions.at("0.vectors"), 3);
  EXPECT_EQ(schedule.decisions.at("0.unroll"), 2);
  EXPECT_EQ(schedule.decisions.at("1.rows"), 6);
  EXPECT_EQ(space.Lower(schedule).packings.size(), 1);
}

TEST(BySizeTest, AttentionKeepsItsOwnVariantForOneQueryWhenStripsWinTheRest) {
  TestGraph graph;
  const Expr keys = graph.Open({500, 500, 500});
  const ValueRef k =
      graph.Apply("Transpose", {graph.OpenInput({2, 1, keys, 64})}, {{"perm", Dims{0, 1, 3, 2}}});
  const ValueRef scores =
      graph.Apply("MatMul", {graph.OpenInput({2, 4, graph.Open({1, 16, 128}), 64}), k});
  const ValueRef y =
      graph.Apply("MatMul", {graph.Apply("Softmax", {scores}), graph.OpenInput({2, 1, keys, 64})});
  const ScheduleSpace space(graph.Finish({y}).tasks.at(0).workload, HostWithLanes(16, 2));
  const Schedule strips{"strips:contraction+stages+stages+stages+stages+contraction"};
  const Schedule dots{"dots+stages+contraction"};
  EXPECT_TRUE(space.FromWinners({{dots}, {strips}, {strips}}).sketch.starts_with("by_size:dots"));
}

}  // namespace
}  // namespace tunesmith
