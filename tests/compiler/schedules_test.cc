// Draws odd shapes and legal schedules, and holds each kernel to the interpreter's result.

#include <gtest/gtest.h>

#include "compiler/cpu/targets.h"
#include "compiler/jobs.h"
#include "compiler/ops/basic.h"
#include "compiler/schedules/space.h"
#include "compiler/workload/evaluate.h"
#include "support/accuracy.h"
#include "tests/harness/execute.h"
#include "tests/harness/property.h"
#include "tests/harness/test_graph.h"

namespace tunesmith {
namespace {

DType DrawFloatType() {
  return Draw(0, 7) < 6 ? DType::kF32 : DrawFrom<DType>({DType::kF64, DType::kF16, DType::kBF16});
}

// An input that is dense, or lies with its channels last, or is a slice of something wider.
ValueRef DrawInput(TestGraph& graph, Dims dims, DType dtype) {
  const int64_t layout = dims.size() < 2 ? 0 : Draw(0, 3);
  if (layout == 0) return graph.Input(dims, dtype);
  const int64_t channels = dims[1];
  dims.erase(dims.begin() + 1);
  dims.push_back(layout == 3 ? channels + 3 : channels);
  const auto last = std::ssize(dims) - 1;
  ValueRef x = graph.Input(dims, dtype);
  if (layout == 3) {
    x = graph.Apply("Slice", {x, TestGraph::Integers({2}), TestGraph::Integers({channels + 2}),
                              TestGraph::Integers({last})});
  }
  Dims permutation = {0, last};
  for (int64_t axis = 1; axis < last; ++axis) permutation.push_back(axis);
  return graph.Apply("Transpose", {x}, {{"perm", permutation}});
}

ValueRef DrawEpilogue(TestGraph& graph, ValueRef y) {
  const Dims dims = AsDims(y->shape).value();
  if (DrawFlag()) y = graph.Apply("Add", {y, DrawInput(graph, dims, y->dtype)});
  if (DrawFlag()) y = graph.Apply(DrawFrom<std::string>({"Relu", "HardSwish", "Sigmoid"}), {y});
  if (dims.size() < 2 || Draw(0, 3) < 3) return y;
  // Written in place, and so with gaps.
  return graph.Apply("Concat", {y, graph.Apply("Neg", {y})}, {{"axis", int64_t{1}}});
}

struct DrawnWindow {
  Dims input;
  Dims kernel;
  Attributes attributes;
};

DrawnWindow DrawWindow(int64_t channels) {
  const size_t rank = DrawFrom<size_t>({2, 2, 2, 1, 3});
  DrawnWindow window{{Draw(1, 2), channels}, DrawList(rank, 1, rank == 3 ? 3 : 5)};
  const Dims dilations = DrawList(rank, 1, DrawFlag() ? 2 : 1);
  Dims pads(2 * rank);
  for (size_t axis = 0; axis < rank; ++axis) {
    window.input.push_back((window.kernel[axis] - 1) * dilations[axis] +
                           Draw(1, rank == 3 ? 4 : 17));
    for (const size_t side : {axis, axis + rank}) pads[side] = Draw(0, window.kernel[axis] - 1);
  }
  window.attributes = {{"kernel_shape", window.kernel},
                       {"strides", DrawList(rank, 1, 3)},
                       {"dilations", dilations},
                       {"pads", pads}};
  return window;
}

ValueRef DrawConvolution(TestGraph& graph, const char* op, int64_t groups, int64_t channels,
                         int64_t filters) {
  const DType dtype = DrawFloatType();
  DrawnWindow window = DrawWindow(groups * channels);
  window.attributes["group"] = groups;
  Dims weights = op == std::string("Conv") ? Dims{groups * filters, channels}
                                           : Dims{groups * channels, filters};
  weights.insert(weights.end(), window.kernel.begin(), window.kernel.end());
  return graph.Apply(op,
                     {DrawInput(graph, window.input, dtype),
                      Draw(0, 4) < 4 ? graph.Weights(weights, dtype) : graph.Input(weights, dtype),
                      graph.Weights({groups * filters}, dtype)},
                     window.attributes);
}

ValueRef DrawConv(TestGraph& graph) {
  return DrawConvolution(graph, "Conv", DrawFrom<int64_t>({1, 1, 2, 3}), Draw(1, 16), Draw(2, 37));
}

ValueRef DrawSlidingConv(TestGraph& graph) {
  const Dims kernel =
      DrawFrom<Dims>({{3, 3}, {3, 3}, {5, 5}, {1, 7}, {7, 1}, {2, 4}, {3}, {9}, {1, 3, 3}});
  const int64_t channels = DrawFlag() ? Draw(8, 40) : Draw(60, 260);
  Dims input = {Draw(1, 2)};
  Dims weights = {Draw(8, channels < 60 ? 70 : 20), channels};
  Dims permutation = {0, std::ssize(kernel) + 1};
  for (const int64_t taps : kernel) {
    permutation.push_back(std::ssize(input));
    input.push_back(taps + Draw(0, kernel.size() == 3 || channels >= 60 ? 3 : 11));
    weights.push_back(taps);
  }
  input.push_back(channels);
  const ValueRef x = graph.Apply("Transpose", {graph.Input(input)}, {{"perm", permutation}});
  return graph.Apply("Conv", {x, graph.Weights(weights), graph.Weights({weights[0]})},
                     {{"pads", DrawList(2 * kernel.size(), 0, 2)}});
}

ValueRef DrawConvTranspose(TestGraph& graph) {
  return DrawConvolution(graph, "ConvTranspose", Draw(1, 2), Draw(2, 5), Draw(2, 9));
}

ValueRef DrawDepthwise(TestGraph& graph) {
  return DrawConvolution(graph, "Conv", Draw(8, 70), 1, 1);
}

ValueRef DrawPool(TestGraph& graph) {
  DrawnWindow window = DrawWindow(Draw(8, 70));
  window.attributes["ceil_mode"] = Draw(0, 1);
  const bool average = DrawFlag();
  if (average) window.attributes["count_include_pad"] = Draw(0, 1);
  return graph.Apply(average ? "AveragePool" : "MaxPool",
                     {DrawInput(graph, window.input, DrawFloatType())}, window.attributes);
}

ValueRef DrawMatMul(TestGraph& graph) {
  const DType dtype = DrawFloatType();
  const int64_t depth = DrawFlag() ? Draw(1, 40) : DrawFrom<int64_t>({128, 192, 195, 256});
  Dims a = {Draw(1, 45), depth};
  Dims b = {depth, Draw(2, 90)};
  const int64_t batch = Draw(1, 3);
  if (DrawFlag()) a.insert(a.begin(), batch);
  if (DrawFlag()) b.insert(b.begin(), batch);
  return graph.Apply("MatMul", {DrawInput(graph, a, dtype),
                                DrawFlag() ? graph.Weights(b, dtype) : DrawInput(graph, b, dtype)});
}

ValueRef DrawOther(TestGraph& graph) {
  Dims dims = DrawList(Draw(0, 3), 1, 7);
  dims.insert(dims.begin() + Draw(0, std::ssize(dims)),
              Draw(0, 5) == 5 ? Draw(1000, 2500) : Draw(1, 150));
  const ValueRef x = DrawInput(graph, dims, DrawFloatType());
  const int64_t axis = Draw(0, std::ssize(dims) - 1);
  switch (Draw(0, 7)) {
    case 0: return graph.Apply("Mul", {x, graph.Weights({dims.back()}, x->dtype)});
    case 1:
      return graph.Apply(DrawFrom<std::string>({"Softmax", "LogSoftmax"}), {x}, {{"axis", axis}});
    case 2:
      return graph.Apply(DrawFrom<std::string>({"ReduceMean", "ReduceMax", "ReduceL2"}),
                         {x, TestGraph::Integers({axis})});
    case 3: return graph.Apply("ReduceSum", {x});
    case 4:
      return graph.Apply("LayerNormalization", {x, graph.Weights({dims.back()}, x->dtype)},
                         {{"axis", axis}});
    case 5:
      return graph.Apply("Cast", {graph.Apply("ArgMax", {x}, {{"axis", axis}})},
                         {{"to", int64_t{1}}});
    case 6:
      return graph.Apply("Where", {graph.Apply("Less", {x, graph.Weights({}, x->dtype)}), x,
                                   graph.Apply("Erf", {x})});
    default:
      return graph.Apply(
          "Pad", {x, TestGraph::Integers(DrawList(2 * dims.size(), 0, 2))},
          {{"mode", DrawFrom<std::string>({"constant", "edge", "reflect", "wrap"})}});
  }
}

void ExpectRight(const Workload& workload, const Program& program, const Target& target,
                 const std::string& name) {
  const std::vector<Tensor> inputs = RandomInputs(workload, 1);
  const Tensor expected = Evaluate(workload, inputs);
  const Tensor actual = Execute(workload, program, target, inputs);
  const Comparison comparison = Compare(actual.dtype(), actual.data(), expected.data(),
                                        actual.size(), KernelTolerance(actual.dtype()));
  if (comparison.mismatch)
    throw std::runtime_error(workload.key + "\n" + name + "\n" + *comparison.mismatch);
}

Model DrawModel(ValueRef (*draw)(TestGraph&)) {
  TestGraph graph;
  return graph.Finish({DrawEpilogue(graph, draw(graph))});
}

// Checks a random schedule of `sketch` on every workload of `cases` models that it fits.
void CheckSketch(const std::string& sketch, int lanes, int cases, ValueRef (*draw)(TestGraph&)) {
  int checked = 0;
  CheckProperty(cases, [&] {
    const Target target = HostWithLanes(lanes, static_cast<int>(Draw(1, 3)));
    Random random(Draw(0, 1 << 30));
    for (const Task& task : DrawModel(draw).tasks) {
      const ScheduleSpace space(task.workload, target);
      if (!space.Adapt({sketch})) continue;
      Schedule schedule;
      while (schedule.sketch != sketch) schedule = space.Sample(random);
      ExpectRight(task.workload, space.Lower(schedule), target, ToString(schedule));
      ++checked;
    }
  });
  EXPECT_GE(checked, cases / 2) << "the sketch fits too few of the drawn workloads";
}

class SketchTest : public testing::TestWithParam<int> {};
INSTANTIATE_TEST_SUITE_P(Lanes, SketchTest, testing::Values(4, 8, 16),
                         testing::PrintToStringParamName());

TEST_P(SketchTest, ContractionIsRightForMatrixProducts) {
  CheckSketch("contraction", GetParam(), 30, DrawMatMul);
}
TEST_P(SketchTest, ContractionIsRightForConvolutions) {
  CheckSketch("contraction", GetParam(), 30, DrawConv);
}
TEST_P(SketchTest, ContractionIsRightForTransposedConvolutions) {
  CheckSketch("contraction", GetParam(), 6, DrawConvTranspose);
}
TEST_P(SketchTest, WinogradIsRight) { CheckSketch("winograd", GetParam(), 16, DrawSlidingConv); }
TEST_P(SketchTest, WindowIsRightForDepthwiseConvolutions) {
  CheckSketch("window", GetParam(), 20, DrawDepthwise);
}
TEST_P(SketchTest, WindowIsRightForPools) { CheckSketch("window", GetParam(), 15, DrawPool); }
TEST_P(SketchTest, StagesAreRightForOtherOperators) {
  CheckSketch("stages", GetParam(), 30, DrawOther);
}

TEST_P(SketchTest, StagesAreRightForWhatOtherSketchesFit) {
  for (const auto draw : {DrawMatMul, DrawConv, DrawDepthwise, DrawPool})
    CheckSketch("stages", GetParam(), 4, draw);
}

TEST(ReferenceTest, CompiledReferenceAgreesWithTheInterpreter) {
  const Target target = HostWithLanes(8, 2);
  for (const auto draw : {DrawMatMul, DrawConv, DrawPool, DrawOther}) {
    CheckProperty(8, [&] {
      for (const Task& task : DrawModel(draw).tasks) {
        ExpectRight(task.workload, {LowerReference(task.workload, 2)}, target, "the reference");
      }
    });
  }
}

TEST(CodegenTest, EveryInstructionSetGivesCodeThatImportsNothing) {
  for (const char* name : {"cpu:x86-64-v2", "cpu:x86-64-v3", "cpu:x86-64-v4", "cpu:neoverse-n1"}) {
    const Target target = ResolveTarget(name);
    for (const auto draw : {DrawConv, DrawDepthwise, DrawOther}) {
      CheckProperty(4, [&] {
        for (const Task& task : DrawModel(draw).tasks) {
          const ScheduleSpace space(task.workload, target);
          Check(!BuildCandidate(space.Lower(space.fallback()), target).kernel.bytes.empty(),
                "there is no code");
        }
      });
    }
  }
}

TEST(ScheduleSpaceTest, SampledMutatedAndAdaptedSchedulesAreLegal) {
  CheckProperty(40, [] {
    const Target target = HostWithLanes(DrawFrom<int>({4, 8, 16}), 2);
    Random random(Draw(0, 1 << 30));
    const auto draw = DrawFrom(std::vector{DrawMatMul, DrawConv, DrawSlidingConv, DrawDepthwise});
    const ScheduleSpace other(DrawModel(draw).tasks[0].workload, HostWithLanes(16, 4));
    for (const Task& task : DrawModel(draw).tasks) {
      const ScheduleSpace space(task.workload, target);
      for (int i = 0; i < 30; ++i) {
        const Schedule sample = space.Sample(random);
        for (const Schedule& schedule : {sample, space.Mutate(sample, random),
                                         space.Adapt(other.Sample(random)).value_or(sample)}) {
          Check(space.Contains(schedule), task.workload.key + ": " + ToString(schedule));
        }
      }
    }
  });
}

TEST(ScheduleSpaceTest, RejectsStoredSchedulesThatItWouldNotHaveMade) {
  const ScheduleSpace space(DenseModel(64, 64, 64).tasks[0].workload, HostWithLanes(8, 1));
  const auto changed = [&](const std::function<void(Schedule&)>& change) {
    Schedule schedule = space.fallback();
    change(schedule);
    return space.Contains(schedule);
  };
  EXPECT_EQ(space.fallback().sketch, "contraction");
  EXPECT_TRUE(changed([](Schedule&) {}));
  EXPECT_FALSE(changed([](Schedule& s) { ++s.version; }));
  EXPECT_FALSE(changed([](Schedule& s) { s.sketch = "window"; }));
  EXPECT_FALSE(changed([](Schedule& s) { s.decisions["rows"] = -1; }));
  EXPECT_FALSE(changed([](Schedule& s) { s.decisions["slice"] = 63; }));
  EXPECT_FALSE(changed([](Schedule& s) { s.decisions["unheard_of"] = 1; }));
  EXPECT_FALSE(changed([](Schedule& s) { s.decisions.erase("unroll"); }));
}

TEST(WinogradTest, TheLargestLegalPatchesKeepAMarginOnRectifiedData) {
  const Target target = HostWithLanes(8, 1);
  for (const Dims& weights : std::vector<Dims>{{16, 8, 3, 3},
                                               {16, 156, 3, 3},
                                               {16, 512, 3, 3},
                                               {16, 2048, 3, 3},
                                               {16, 64, 5, 5},
                                               {16, 1024, 1, 7}}) {
    TestGraph graph;
    const ValueRef x = ops::MoveAxis(graph.builder(), graph.Input({1, 24, 24, weights[1]}), 3, 1);
    const Workload workload =
        graph.Finish({graph.Apply("Conv", {x, graph.Weights(weights)})}).tasks[0].workload;
    std::vector<Tensor> inputs = RandomInputs(workload, 1);
    for (float& value : std::span(reinterpret_cast<float*>(inputs[0].data()), inputs[0].size()))
      value = std::max(value, 0.0F);
    const ScheduleSpace space(workload, target);
    const Schedule largest =
        space.Adapt({"winograd", 1, {{"patch_height", 99}, {"patch_width", 99}}}).value();
    const Tensor expected = Execute(workload, {LowerReference(workload, 1)}, target, inputs);
    const double error =
        Compare(Execute(workload, space.Lower(largest), target, inputs), expected).relative_error;
    EXPECT_LT(error, 0.5 * KernelTolerance(DType::kF32)) << workload.key << "\n"
                                                         << ToString(largest);
  }
}

TEST(LongSumTest, MillionsOfTermsStayWithinTheKernelTolerance) {
  TestGraph graph;
  const Model model = graph.Finish(
      {graph.Apply("ReduceSum", {graph.Input({3'000'001, 2}), TestGraph::Integers({0})})});
  const Workload& workload = model.tasks[0].workload;
  const Target target = HostWithLanes(4, 1);
  const ScheduleSpace space(workload, target);
  EXPECT_NO_THROW(ExpectRight(workload, space.Lower(space.fallback()), target, "the fallback"));
}

}  // namespace
}  // namespace tunesmith
