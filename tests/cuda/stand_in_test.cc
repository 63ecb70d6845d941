// The stand-in has to fail what a GPU would fail, or might.

#include <gmock/gmock.h>

#include "compiler/sketches/space.h"
#include "measure/gpu_bench.h"
#include "tests/cuda/gpu_test.h"
#include "tests/harness/test_graph.h"

namespace tunesmith {
namespace {

class StandInTest : public GpuTest {
 protected:
  void SetUp() override {
    if (!StandInCount("")) GTEST_SKIP() << "this is a real GPU";
  }

  Outcome OutcomeOf(const Workload& workload, const Program& program) {
    return measurer.Measure(JobFor(workload, program)).outcome;
  }

  // Removes each of a schedule's barriers in turn, and returns how many it has.
  int ExpectEveryBarrierMatters(const Model& model, const Schedule& wanted) {
    const Workload& workload = model.tasks[0].workload;
    const ScheduleSpace space(workload, target);
    const Program whole = space.Lower(space.Adapt(wanted).value());
    EXPECT_EQ(OutcomeOf(workload, whole), Outcome::kOk);
    for (int barrier = 0;; ++barrier) {
      Program broken = whole;
      if (int to_skip = barrier; !RemoveBarrier(broken.kernel.body, to_skip)) return barrier;
      EXPECT_EQ(OutcomeOf(workload, broken), Outcome::kWrong) << "barrier " << barrier;
    }
  }

  static bool RemoveBarrier(Block& block, int& to_skip) {
    for (auto statement = block.begin(); statement != block.end(); ++statement) {
      if (std::holds_alternative<Barrier>(*statement) && to_skip-- == 0) {
        block.erase(statement);
        return true;
      }
      Block* inner = nullptr;
      if (auto* launch = std::get_if<Launch>(&*statement)) inner = &launch->body;
      if (auto* loop = std::get_if<For>(&*statement)) inner = &loop->body;
      if (auto* branch = std::get_if<If>(&*statement)) inner = &branch->then;
      if (inner != nullptr && RemoveBarrier(*inner, to_skip)) return true;
    }
    return false;
  }

  // Why the launch fails, on a buffer of 64 floats that starts `offset` bytes in.
  std::string FailureOf(const std::function<void(LoopBuilder&, const Expr&)>& body,
                        int offset = 0) {
    LoopBuilder loops({{.dtype = DType::kF32, .alignment = 16}}, {});
    loops.Launch({1, 64}, [&](const Expr&, const Expr& thread) { body(loops, thread); });
    const MachineCode code = GenerateKernel(std::move(loops).Finish(), target);
    runtime::Gpu gpu;
    runtime::GpuKernel kernel;
    runtime::GpuMemory memory;
    runtime::GpuStream stream;
    try {
      ExpectOfGpu(gpu.Open(0) && gpu.Enter() && stream.Open(gpu.driver()) &&
                  kernel.Load(gpu, ImageOf(code)) && memory.Allocate(gpu.driver(), 256 + offset));
      void* const addresses[] = {memory.data() + offset, nullptr};
      ExpectOfGpu(stream.Launch(kernel, addresses, 2, nullptr) && stream.Finish());
    } catch (const UserError& error) {
      return error.what();
    }
    return "";
  }

  const Expr zero = Constant({DType::kF32}, 0);
};

TEST_F(StandInTest, AProductFailsWithoutAnyOneOfItsBarriers) {
  EXPECT_EQ(
      ExpectEveryBarrierMatters(
          DenseModel(64, 64, 64),
          {"gpu_gemm",
           1,
           {{"thread_rows", 4}, {"thread_columns", 4}, {"warp_rows", 2}, {"warp_columns", 2}}}),
      2);
}

// Only the first thread's total is stored, so this shows in just one order of the threads.
TEST_F(StandInTest, AReductionFailsWithoutItsBarrier) {
  TestGraph graph;
  EXPECT_EQ(
      ExpectEveryBarrierMatters(graph.Finish({graph.Apply("ReduceSum", {graph.Input({999})})}),
                                {"gpu_stages", 1, {{"threads", 128}, {"team", 128}}}),
      1);
}

TEST_F(StandInTest, EnforcesBoundsAlignmentAndConvergence) {
  using testing::HasSubstr;
  const auto vector = [&](LoopBuilder& loops, const Expr&) { loops.Store(0, Ramp(0, 1, 4), zero); };
  EXPECT_EQ(FailureOf(vector), "");
  EXPECT_THAT(FailureOf(vector, 4), HasSubstr("misaligned"));
  for (const int shift : {-1, 1}) {
    EXPECT_THAT(FailureOf([&](LoopBuilder& loops, const Expr& thread) {
                  loops.Store(0, thread + shift, zero);
                }),
                HasSubstr("illegal"));
    EXPECT_THAT(FailureOf([&](LoopBuilder& loops, const Expr& thread) {
                  loops.Store(loops.Shared(DType::kF32, 64), thread + shift, zero);
                }),
                HasSubstr("illegal"));
  }
  EXPECT_THAT(FailureOf([](LoopBuilder& loops, const Expr& thread) {
                loops.If(Less(thread, 32), [&] { loops.Barrier(); });
              }),
              HasSubstr("missed a barrier"));
  EXPECT_THAT(FailureOf([&](LoopBuilder& loops, const Expr& thread) {
                loops.If(Less(thread, 5), [&] { loops.Store(0, thread, loops.Exchange(zero, 1)); });
              }),
              HasSubstr("missed a barrier or a shuffle"));
}

// It refuses every cubin, having seen what it is for.
TEST_F(StandInTest, ACubinIsOfferedOnlyToItsOwnGenerationAndPtxToTheRest) {
  const Workload workload = DenseModel(4, 4, 4).tasks[0].workload;
  runtime::Gpu gpu;
  ExpectOfGpu(gpu.Open(0) && gpu.Enter());
  for (const auto& [name, cubins] : {std::pair("cuda:sm_90", 1), std::pair("cuda:sm_80", 0)}) {
    const Target built_for = ResolveTarget(name);
    const ScheduleSpace space(workload, built_for);
    const MachineCode code = GenerateKernel(space.Lower(space.fallback()).kernel, built_for);
    const int64_t offered = *StandInCount("cubins offered");
    const int64_t loaded = *StandInCount("ptx loads");
    EXPECT_TRUE(runtime::GpuKernel().Load(gpu, ImageOf(code)));
    EXPECT_EQ(StandInCount("cubins offered"), offered + cubins);
    EXPECT_EQ(StandInCount("wrong cubins offered"), 0);
    EXPECT_EQ(StandInCount("ptx loads"), loaded + 1);
  }
}

TEST_F(StandInTest, KeepsDeviceMemoryApartFromTheHosts) {
  runtime::Gpu gpu;
  runtime::GpuMemory memory;
  runtime::GpuStream stream;
  ExpectOfGpu(gpu.Open(0) && gpu.Enter() && stream.Open(gpu.driver()) &&
              memory.Allocate(gpu.driver(), 4));
  char host[4] = {};
  EXPECT_FALSE(stream.Upload(host, host, 4));
  EXPECT_FALSE(stream.Upload(memory.data(), host, 5));
  EXPECT_DEATH(*static_cast<volatile char*>(memory.data()) = 0, "");
}

}  // namespace
}  // namespace tunesmith
