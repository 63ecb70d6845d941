#include <gmock/gmock.h>

#include "compiler/library/arena.h"
#include "compiler/ops/control.h"
#include "compiler/ops/shared.h"
#include "compiler/with_numerics.h"
#include "support/accuracy.h"
#include "support/text.h"
#include "tests/harness/draw_narrow.h"
#include "tests/harness/execute.h"
#include "tests/harness/property.h"
#include "tests/harness/round_trip.h"
#include "tests/harness/test_graph.h"

namespace tunesmith {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::StartsWith;

ValueRef Conv(TestGraph& graph, const ValueRef& x, int64_t filters, int64_t size = 1) {
  return graph.Apply("Conv", {x, graph.Weights({filters, *AsInteger(x->shape[1]), size, size})},
                     {{"pads", Dims(4, size / 2)}});
}

ValueRef BatchNorm(TestGraph& graph, const ValueRef& x) {
  const auto vector = [&] { return graph.Weights({*AsInteger(x->shape[1])}); };
  return graph.Apply("BatchNormalization",
                     {x, vector(), vector(), vector(), graph.Apply("Exp", {vector()})});
}

// Records are stored under this text. If this test has to change, every database loses its hits.
TEST(KeyTest, KeysStayAsTheyWereReleased) {
  TestGraph graph;
  const ValueRef x = Conv(graph, graph.Input({1, 3, 8, 8}), 16, 3);
  const ValueRef block =
      graph.Apply("Relu", {graph.Apply("Add", {BatchNorm(graph, Conv(graph, x, 16)), x})});
  const ValueRef pooled =
      graph.Apply("MaxPool", {block}, {{"kernel_shape", Dims{2, 2}}, {"strides", Dims{2, 2}}});
  const ValueRef features = graph.Apply("Flatten", {graph.Apply("GlobalAveragePool", {pooled})});
  const ValueRef logits = graph.Apply(
      "Gemm", {features, graph.Weights({10, 16}), graph.Weights({10})}, {{"transB", int64_t{1}}});
  EXPECT_THAT(
      KeysOf(graph.Finish({graph.Apply("Softmax", {logits})})),
      ElementsAre(
          "conv(f32[1,3,8,8], const f32[16,3,3,3]; strides=1,1 dilations=1,1 pads=1,1,1,1 "
          "groups=1) -> f32[1,16,8,8]:nhwc",
          "conv(f32[1,16,8,8]:nhwc, const f32[16,16,1,1]; strides=1,1 dilations=1,1 pads=0,0,0,0 "
          "groups=1) "
          "add(%0, const f32[16,1,1]) add(%1, f32[1,16,8,8]:nhwc) relu(%2) -> f32[1,16,8,8]:nhwc",
          "max_pool(f32[1,16,8,8]:nhwc; kernel=2,2 strides=2,2 dilations=1,1 pads=0,0,0,0) -> "
          "f32[1,16,4,4]:nhwc",
          "reduce_mean(f32[1,16,4,4]:nhwc; axes=2,3) -> f32[1,16,1,1]",
          "matmul(f32[1,16], const f32[10,16]; transpose_b) add(%0, const f32[10]) -> f32[1,10]",
          "softmax(f32[1,10]; axes=1) -> f32[1,10]"));
}

TEST(KeyTest, NumericsAreInTheKeysOfOnlyTheWorkloadsThatTheyBearOn) {
  TestGraph graph;
  const ValueRef x = Conv(graph, Conv(graph, graph.Input({1, 3, 8, 8}), 16), 16, 3);
  const Model model = graph.Finish({graph.Apply("GlobalAveragePool", {x})});
  const Model direct = WithNumerics(model, {.may_transform = false});
  ASSERT_EQ(direct.tasks.size(), 3);
  for (const int task : {0, 1, 2}) {
    EXPECT_EQ(direct.tasks[task].workload.numerics.may_transform, task != 1);
    EXPECT_EQ(direct.tasks[task].workload.key,
              model.tasks[task].workload.key + (task == 1 ? " no_winograd" : ""));
  }
}

TEST(LayoutTest, TransposesAroundAConvolutionCancel) {
  TestGraph graph;
  const ValueRef x =
      graph.Apply("Transpose", {graph.Input({1, 8, 8, 16})}, {{"perm", Dims{0, 3, 1, 2}}});
  const ValueRef y = graph.Apply("Transpose", {Conv(graph, x, 16)}, {{"perm", Dims{0, 2, 3, 1}}});
  EXPECT_THAT(KeysOf(graph.Finish({y})), ElementsAre(StartsWith("conv(")));
}

ValueRef Shuffle(TestGraph& graph, const ValueRef& x) {
  const Dims d = AsDims(x->shape).value();
  const ValueRef groups =
      graph.Apply("Reshape", {x, TestGraph::Integers({d[0], 2, -1, d[2], d[3]})});
  return graph.Apply("Reshape",
                     {graph.Apply("Transpose", {groups}, {{"perm", Dims{0, 2, 1, 3, 4}}}),
                      TestGraph::Integers(d)});
}

TEST(LayoutTest, AChannelShuffleIsOneCopy) {
  TestGraph graph;
  const ValueRef y = Conv(graph, Shuffle(graph, Conv(graph, graph.Input({1, 3, 8, 8}), 16)), 1);
  EXPECT_THAT(KeysOf(graph.Finish({y})),
              ElementsAre(StartsWith("conv("), StartsWith("copy("), StartsWith("conv(")));
}

TEST(LayoutTest, NestedConcatenationsNeedNoKernel) {
  TestGraph graph;
  ValueRef x = Conv(graph, graph.Input({1, 3, 8, 8}), 8);
  for (int layer = 0; layer < 3; ++layer)
    x = graph.Apply("Concat", {x, Conv(graph, x, 8)}, {{"axis", int64_t{1}}});
  EXPECT_THAT(KeysOf(graph.Finish({Conv(graph, x, 1)})), testing::Each(StartsWith("conv(")));
}

TEST(FusionTest, AnEpilogueMayUseAValueTwice) {
  TestGraph graph;
  const ValueRef x = Conv(graph, graph.Input({1, 3, 8, 8}), 1);
  EXPECT_THAT(KeysOf(graph.Finish({graph.Apply("Mul", {x, graph.Apply("Sigmoid", {x})})})),
              ElementsAre(HasSubstr("sigmoid(%0) mul(%0, %1)")));
}

TEST(FusionTest, WhatMagnifiesRoundingStaysOutOfASum) {
  TestGraph graph;
  const ValueRef y = graph.Apply("Floor", {Conv(graph, graph.Input({1, 3, 8, 8}), 1)});
  EXPECT_THAT(KeysOf(graph.Finish({y})), Contains(StartsWith("floor(")));
}

// Adds `other` to a state that is transposed each time, and stacks the states.
ValueRef Looped(TestGraph& graph, const ValueRef& x, const ValueRef& other, int64_t count) {
  const Values results = ops::Loop(
      graph.builder(), count, Bool(true), {x},
      [&](GraphBuilder& body, const Expr&, const Values& state) {
        const ValueRef sum = ops::Add(body, ops::Transpose(body, state[0], {0, 1, 3, 2}),
                                      ops::Part(body, other, 1, 0, 1));
        return ops::Iteration{{ops::Mul(body, sum, ops::Number(DType::kF32, 0.5))}, {state[0]}};
      });
  return ops::Add(graph.builder(), results[0],
                  ops::Pick(graph.builder(), results[1], 0, count - 1));
}

// A size that only the run finds: the made-up integer input is zero.
Expr Zero(TestGraph& graph) { return graph.builder().Element(graph.Input({}, DType::kI64), 0); }

ValueRef Branched(TestGraph& graph, const ValueRef& x, int64_t branch) {
  const Expr condition = Equal(Zero(graph), branch);
  ops::Body then(graph.builder());
  ops::Body otherwise(graph.builder());
  then.results = {ops::MatMul(then.builder, x, graph.Weights({5, 5}))};
  otherwise.results = {x};
  return ops::If(graph.builder(), condition, then, otherwise)[0];
}

ValueRef WithRowsFoundAtRunTime(TestGraph& graph, const ValueRef& x, int64_t rows) {
  GraphBuilder& builder = graph.builder();
  const Expr count = builder.Dimension(Clamp(Zero(graph) + rows, 1, 5));
  const ValueRef product = graph.Apply(
      "Tanh", {Conv(graph, ops::Part(builder, x, 2, 0, count), *AsInteger(x->shape[1]))});
  return ops::Concat(builder, {product, ops::Part(builder, x, 2, count, 5 - count)}, 2);
}

// `choices` is read from the front, so that one list builds the same graph twice.
Model RandomModel(const Dims& choices, Passes passes) {
  auto next = choices.begin();
  const auto below = [&](size_t count) { return *next++ % static_cast<int64_t>(count); };
  TestGraph graph;
  Values values = {graph.Input({1 + below(2), 2 + 2 * below(5), 5, 5})};
  const auto recent = [&] { return values.rbegin()[below(std::min<size_t>(values.size(), 3))]; };
  for (int step = 0; step < 10; ++step) {
    const ValueRef x = recent();
    const ValueRef other = recent();
    const int64_t channels = *AsInteger(x->shape[1]);
    const std::string arithmetic[] = {"Add", "Sub", "Mul"};
    const Dims constants[] = {{}, {channels, 1, 1}, {5}, {1, channels, 5, 5}};
    switch (below(15)) {
      case 0: values.push_back(Conv(graph, x, 2 + 2 * below(6), 1 + 2 * below(2))); break;
      case 1: values.push_back(BatchNorm(graph, Conv(graph, x, channels))); break;
      case 2: values.push_back(graph.Apply(below(2) == 0 ? "Relu" : "Tanh", {x})); break;
      case 3:
        values.push_back(
            graph.Apply(arithmetic[below(3)], {x, Same(x->shape, other->shape) ? other : x}));
        break;
      case 4:
        values.push_back(
            graph.Apply(arithmetic[below(3)], {x, graph.Weights(constants[below(4)])}));
        break;
      case 5: values.push_back(graph.Apply("Sub", {graph.Weights(constants[below(4)]), x})); break;
      case 6: values.push_back(graph.Apply("Concat", {x, other}, {{"axis", int64_t{1}}})); break;
      case 7: values.push_back(graph.Apply("Transpose", {x}, {{"perm", Dims{0, 1, 3, 2}}})); break;
      case 8: values.push_back(Shuffle(graph, x)); break;
      case 9: values.push_back(graph.Apply("MatMul", {x, graph.Weights({5, 5})})); break;
      case 10: values.push_back(Looped(graph, x, other, 1 + below(3))); break;
      case 11: values.push_back(Branched(graph, x, below(2))); break;
      case 12: values.push_back(WithRowsFoundAtRunTime(graph, x, 1 + below(5))); break;
      case 13:
        values.push_back(graph.Apply("Gather", {x, TestGraph::Integers({4, 0, -2, 1, 1})},
                                     {{"axis", 2 + below(2)}}));
        break;
      default: values.push_back(graph.Apply("Softmax", {x}, {{"axis", below(4)}})); break;
    }
  }
  return graph.Finish({values.back(), values[below(values.size())]}, passes);
}

TEST(PassesTest, OptionalPassesLeaveResultsAlone) {
  CheckProperty(50, [] {
    const Dims choices = DrawList(64, 0, 659);
    const Model optimized = RandomModel(choices, Passes::kForCpus);
    const std::vector<Tensor> actual = RunModel(optimized);
    const std::vector<Tensor> expected = RunModel(RandomModel(choices, Passes::kOnlyRequired));
    for (size_t index = 0; index < actual.size(); ++index) {
      const std::optional<std::string> mismatch = Compare(actual[index], expected[index]).mismatch;
      Check(!mismatch, mismatch.value_or("") + "\n" + ToString(optimized.graph));
    }
  });
}

TEST(PassesTest, WhateverTheyMakeIsInItsKey) {
  CheckProperty(100, [] {
    const Model model =
        RandomModel(DrawList(64, 0, 659), DrawFlag() ? Passes::kForCpus : Passes::kForGpus);
    for (const Task* task : TasksToTune(model)) {
      const std::optional<std::string> difference = DifferenceFromItsKey(task->workload);
      Check(!difference, difference.value_or(""));
    }
  });
}

TEST(PassesTest, IntegerArithmeticGivesWhatTheFloatsDoButForTies) {
  for (const auto draw :
       {DrawByteMatMul, DrawByteConv, DrawByteDepthwise, DrawBytePool, DrawNarrowWeightConv}) {
    CheckProperty(12, [&] {
      TestGraph graph;
      const ValueRef y = draw(graph);
      const Model optimized = graph.FinishCopy(y, Passes::kForCpus);
      const auto actual = RunModel(optimized)[0].ToVector<double>();
      const auto expected =
          RunModel(graph.Finish({y}, Passes::kOnlyRequired))[0].ToVector<double>();
      const auto [least, most] = std::ranges::minmax(expected);
      size_t differing = 0;
      for (size_t index = 0; index < actual.size(); ++index)
        differing += !(std::abs(actual[index] - expected[index]) <= 1e-4 * std::max(most, -least));
      Check(differing <= actual.size() / 200, ToString(optimized.graph));
    });
  }
}

TEST(ArenaTest, LiveBlocksNeverOverlapAndAllIsReused) {
  CheckProperty(100, [] {
    Arena arena;
    std::map<int64_t, int64_t> live;
    for (int step = 0; step < 40; ++step) {
      if (!live.empty() && DrawFlag()) {
        arena.Release(live.extract(std::next(live.begin(), Draw(0, std::ssize(live) - 1))).key());
        continue;
      }
      const int64_t bytes = Draw(1, 1000);
      const int64_t offset = arena.Allocate(bytes);
      for (const auto& [start, size] : live)
        Check(offset + bytes <= start || start + size <= offset, "blocks overlap");
      Check(offset % 64 == 0 && offset + bytes <= arena.size(), "a block is misplaced");
      live[offset] = bytes;
    }
    for (const auto& [start, size] : live) arena.Release(start);
    Check(arena.Allocate(arena.size()) == 0, "freed blocks were not joined");
  });
}

}  // namespace
}  // namespace tunesmith
