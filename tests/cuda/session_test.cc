// Compiled libraries on a GPU, through their C interface.

#include <gmock/gmock.h>

#include <thread>

#include "compiler/library/library.h"
#include "measure/gpu_bench.h"
#include "measure/loaded_library.h"
#include "support/accuracy.h"
#include "tests/cuda/gpu_test.h"
#include "tests/harness/test_graph.h"

namespace tunesmith {
namespace {

constexpr int64_t kWidth = 48;

class GpuSessionTest : public GpuTest {
 protected:
  Path Compile(const Model& model, const Target& on) const {
    Path path = folder.path() / (on.name + ".so");
    WriteLibrary(model, on, ChooseSchedules(model, on, {}), {path});
    return path;
  }

  // Four kernels, from a row to a row.
  static Model Layers() {
    TestGraph graph;
    ValueRef x = graph.Input({1, kWidth});
    for (const char* activation : {"Tanh", "Relu", "Sigmoid", "Abs"})
      x = graph.Apply(activation, {graph.Apply("MatMul", {x, graph.Weights({kWidth, kWidth})})});
    return graph.Finish({x});
  }

  static Tensor Row(uint64_t seed) {
    Tensor row(DType::kF32, {1, kWidth});
    FillRandomly(DType::kF32, row.data(), kWidth, -1, 1, seed);
    return row;
  }

  static Tensor Apply(LoadedLibrary& library, std::vector<Tensor> inputs) {
    library.SetInputs(std::move(inputs));
    library.Run();
    return library.Outputs()[0];
  }

  static void ExpectSame(const Tensor& actual, const Tensor& expected) {
    EXPECT_EQ(Compare(actual, expected).mismatch, std::nullopt);
  }

  const TemporaryFolder folder;
  const Target cpu = ResolveTarget("cpu");
};

TEST_F(GpuSessionTest, ReplaysAGraphOnNewInputs) {
  const Model model = Layers();
  LoadedLibrary expected(Compile(model, cpu), 1);
  LoadedLibrary library(Compile(model, target), 1);
  const std::optional<int64_t> before = StandInCount("graph launches");
  const std::optional<int64_t> kernels = StandInCount("kernel launches");
  for (int run = 0; run < 5; ++run)
    ExpectSame(Apply(library, {Row(run)}), Apply(expected, {Row(run)}));
  if (before) {
    EXPECT_EQ(StandInCount("graph launches"), *before + 4);
    EXPECT_EQ(StandInCount("kernel launches"), *kernels + int64_t{5} * 4);
    const int64_t waits = *StandInCount("host waits");
    Apply(library, {Row(0)});
    EXPECT_EQ(StandInCount("host waits"), waits + 1);
  }
}

TEST_F(GpuSessionTest, SessionsShareWeightsRunTogetherAndLeaveNothing) {
  const Model model = Layers();
  LoadedLibrary expected(Compile(model, cpu), 1);
  const Path path = Compile(model, target);
  const std::optional<int64_t> allocations = StandInCount("allocations");
  {
    LoadedLibrary first(path, 1);
    const std::optional<int64_t> uploaded = StandInCount("uploaded bytes");
    LoadedLibrary second(path, 1);
    EXPECT_EQ(StandInCount("uploaded bytes"), uploaded);
    const auto keep_running = [](LoadedLibrary* library, const Tensor& input, const Tensor& right) {
      for (int run = 0; run < 50; ++run) ExpectSame(Apply(*library, {input}), right);
    };
    const std::jthread one(keep_running, &first, Row(1), Apply(expected, {Row(1)}));
    const std::jthread other(keep_running, &second, Row(2), Apply(expected, {Row(2)}));
  }
  EXPECT_EQ(StandInCount("allocations"), allocations);
}

TEST_F(GpuSessionTest, ReturnsOutputsWhereTheInputsWere) {
  const Model model = Layers();
  LoadedLibrary expected(Compile(model, cpu), 1);
  const std::unique_ptr<void, int (*)(void*)> library(
      dlopen(Compile(model, target).c_str(), RTLD_NOW), dlclose);
  const auto find = [&]<typename Function>(Function*& function, const char* name) {
    function = reinterpret_cast<Function*>(dlsym(library.get(), name));
  };
  void* (*create)(int) = nullptr;
  void (*destroy)(void*) = nullptr;
  int (*run)(void*, const DLTensor*, size_t, DLTensor*, size_t) = nullptr;
  const char* (*last_error)() = nullptr;
  find(create, "model_create");
  find(destroy, "model_destroy");
  find(run, "model_run");
  find(last_error, "model_last_error");

  runtime::Gpu gpu;
  runtime::GpuMemory memory;
  runtime::GpuStream stream;
  Tensor row = Row(1);
  // The input is aligned to no more than its elements.
  ExpectOfGpu(gpu.Open(0) && gpu.Enter() && stream.Open(gpu.driver()) &&
              memory.Allocate(gpu.driver(), 4 * kWidth + 4) &&
              stream.Upload(memory.data() + 4, row.data(), 4 * kWidth) && stream.Finish());
  const std::unique_ptr<void, void (*)(void*)> session(create(0), destroy);
  int64_t shape[] = {1, kWidth};
  DLTensor tensor{memory.data(), {kDLCUDA, 1}, 2, {kDLFloat, 32, 1}, shape, nullptr, 4};
  DLTensor output{};
  EXPECT_NE(run(session.get(), &tensor, 1, &output, 1), 0);
  EXPECT_THAT(last_error(), testing::HasSubstr("is on GPU 1"));

  tensor.device.device_id = 0;
  for (int pass = 0; pass < 4; ++pass) {
    ASSERT_EQ(run(session.get(), &tensor, 1, &output, 1), 0) << last_error();
    EXPECT_EQ(output.device.device_type, kDLCUDA);
    Tensor actual = Row(0);
    ExpectOfGpu(stream.Download(actual.data(), output.data, 4 * kWidth) && stream.Finish());
    row = Apply(expected, {row});
    ExpectSame(actual, row);
    tensor = output;
  }

  tensor.data = row.data();
  tensor.device = {kDLCPU, 0};
  for (int pass = 0; pass < 2; ++pass) {
    ASSERT_EQ(run(session.get(), &tensor, 1, &output, 1), 0) << last_error();
    ASSERT_EQ(output.device.device_type, kDLCPU);
    row = Apply(expected, {row});
    ExpectSame({DType::kF32, {1, kWidth}, std::string(static_cast<char*>(output.data), 4 * kWidth)},
               row);
    tensor = output;
  }

  // The default stream has yet to write this input, and to read the output of the run before.
  runtime::GpuMemory pinned;
  const runtime::Driver& driver = gpu.driver();
  const runtime::Driver::Pointer between = runtime::ToDevicePointer(memory.data());
  ExpectOfGpu(pinned.Allocate(driver, 4 * kWidth, runtime::GpuMemory::Place::kHost) &&
              driver.upload(between, output.data, 4 * kWidth, nullptr) &&
              driver.download(pinned.data(), between, 4 * kWidth, nullptr));
  tensor.data = pinned.data();
  tensor.device = {kDLCUDAHost, 0};
  ASSERT_EQ(run(session.get(), &tensor, 1, &output, 1), 0) << last_error();
  ExpectSame({DType::kF32, {1, kWidth}, std::string(static_cast<char*>(output.data), 4 * kWidth)},
             Apply(expected, {row}));
}

TEST_F(GpuSessionTest, AGraphKeepsItsCopiesInOrder) {
  runtime::Gpu gpu;
  runtime::GpuMemory memory;
  runtime::GpuStream stream;
  runtime::GpuGraph graph;
  ExpectOfGpu(gpu.Open(0) && gpu.Enter() && stream.Open(gpu.driver()) &&
              memory.Allocate(gpu.driver(), 4));
  const std::optional<int64_t> copies = StandInCount("device copies");
  for (int to = 1; to < 4; ++to)
    ExpectOfGpu(stream.Copy(memory.data() + to, memory.data() + to - 1, 1));
  std::string text = "abcd";
  ExpectOfGpu(stream.Record(graph) && stream.Upload(memory.data(), text.data(), 4) &&
              stream.Launch(graph) && stream.Download(text.data(), memory.data(), 4) &&
              stream.Finish());
  EXPECT_EQ(text, "aaaa");
  if (copies) {
    EXPECT_EQ(StandInCount("device copies"), *copies + 3);
  }
}

TEST_F(GpuSessionTest, OutlivesFailedRunsAndSizesThatGrowShrinkAndRepeat) {
  TestGraph graph;
  const ValueRef picked =
      graph.Apply("Gather", {graph.Weights({4, kWidth}), graph.Input({2}, DType::kI64)});
  ValueRef x = graph.Apply(
      "Tile",
      {picked, graph.Apply("Concat", {graph.Input({1}, DType::kI64), TestGraph::Integers({1})},
                           {{"axis", int64_t{0}}})});
  x = graph.Apply("Softmax", {graph.Apply("MatMul", {x, graph.Weights({kWidth, kWidth})})},
                  {{"axis", int64_t{1}}});
  const Model model = graph.Finish({x});
  LoadedLibrary expected(Compile(model, cpu), 1);
  LoadedLibrary library(Compile(model, target), 1);
  const auto inputs = [](int64_t at, int64_t count) {
    return std::vector{Tensor::Of(DType::kI64, {2}, Dims{at, 0}),
                       Tensor::Of(DType::kI64, {1}, Dims{count})};
  };
  for (int64_t at = 0; const int64_t count : {3, 3, 3, 5000, 0, 3, 3, 7}) {
    at = (at + 1) % 4;
    ExpectSame(Apply(library, inputs(at, count)), Apply(expected, inputs(at, count)));
    EXPECT_THROW(Apply(library, inputs(4, count)), UserError);
  }
  EXPECT_THAT([&] { Apply(library, inputs(0, 1 << 30)); },
              testing::ThrowsMessage<UserError>(testing::HasSubstr("out of memory")));
  ExpectSame(Apply(library, inputs(1, 2)), Apply(expected, inputs(1, 2)));
}

// One kernel serves both slices, so it must not count on the first one's alignment.
TEST_F(GpuSessionTest, ViewsNeedNotBeAligned) {
  TestGraph graph;
  const ValueRef x = graph.Input({1, kWidth});
  const auto slice = [&](int64_t start) {
    return graph.Apply("Softmax", {graph.Apply("Slice", {x, TestGraph::Integers({start}),
                                                         TestGraph::Integers({start + 32}),
                                                         TestGraph::Integers({1})})});
  };
  const Model model = graph.Finish({graph.Apply(
      "Sub", {graph.Apply("ReduceL1", {slice(0)}), graph.Apply("ReduceL2", {slice(1)})})});
  LoadedLibrary expected(Compile(model, cpu), 1);
  LoadedLibrary library(Compile(model, target), 1);
  ExpectSame(Apply(library, {Row(1)}), Apply(expected, {Row(1)}));
}

TEST_F(GpuSessionTest, CodeForAnOlderGpuRuns) {
  const Model model = Layers();
  LoadedLibrary expected(Compile(model, cpu), 1);
  LoadedLibrary library(Compile(model, ResolveTarget("cuda:sm_75")), 1);
  ExpectSame(Apply(library, {Row(1)}), Apply(expected, {Row(1)}));
}

}  // namespace
}  // namespace tunesmith
