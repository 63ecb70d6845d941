// What can be told of GPU kernels without running them.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <map>
#include <set>

#include "compiler/cuda/nvrtc.h"
#include "compiler/cuda/source.h"
#include "compiler/jobs.h"
#include "compiler/targets.h"
#include "tests/harness/draw_models.h"
#include "tests/harness/property.h"

namespace tunesmith {
namespace {

using testing::HasSubstr;

class NvrtcTest : public testing::Test {
 protected:
  void SetUp() override try { ExpectNvrtcFor(90); } catch (const UserError& error) {
    GTEST_SKIP() << error.what();
  }

  static Target DrawTarget() {
    return ResolveTarget(DrawFrom<std::string>({"sm_75", "sm_80", "sm_90"}));
  }
};

TEST_F(NvrtcTest, AcceptsEverySketch) {
  const std::pair<const char*, DrawOperator> cases[] = {
      {"gpu_gemm", DrawConv},          {"gpu_gemv", DrawSmallBatch}, {"gpu_window", DrawDepthwise},
      {"gpu_rows", DrawNormalization}, {"gpu_stages", DrawOther},    {"gpu_stages", DrawPool}};
  for (const auto& [sketch, draw] : cases) {
    const auto check = [](const Workload&, const Program& program, const Target& target,
                          const std::string&) {
      Check(GenerateKernel(program.kernel, target)
                    .bytes.find("\x7f"
                                "ELF") != std::string::npos,
            "there is no cubin");
    };
    EXPECT_GT(ForDrawnSchedules(sketch, 4, draw, DrawTarget, check), 0) << sketch;
  }
}

TEST_F(NvrtcTest, FallbacksDoNotSpill) {
  for (const auto draw : {DrawMatMul, DrawSlidingConv, DrawSmallBatch, DrawDepthwise}) {
    CheckProperty(4, [&] {
      const Target target = DrawTarget();
      const Workload workload = DrawModel(draw).tasks[0].workload;
      const ScheduleSpace space(workload, target);
      Check(GenerateKernel(space.Lower(space.fallback()).kernel, target).spilled_bytes == 0,
            workload.key + " spills under " + ToString(space.fallback()));
    });
  }
}

TEST_F(NvrtcTest, AShallowProductWithRaggedRowsDoesNotSpill) {
  const Target target = ResolveTarget("cuda:sm_90");
  for (const int64_t depth : {32, 64}) {
    const ScheduleSpace space(DenseModel(5329, depth, 80).tasks[0].workload, target);
    const Schedule tiles = *space.Adapt({"gpu_gemm",
                                         1,
                                         {{"thread_rows", 4},
                                          {"thread_columns", 4},
                                          {"warp_rows", 4},
                                          {"warp_columns", 2},
                                          {"depth", 32},
                                          {"registers", 128}}});
    EXPECT_EQ(GenerateKernel(space.Lower(tiles).kernel, target).spilled_bytes, 0);
  }
}

TEST_F(NvrtcTest, SpillsAreFound) {
  const Target target = ResolveTarget("cuda:sm_90");
  const ScheduleSpace space(DenseModel(4096, 512, 4096).tasks[0].workload, target);
  Kernel kernel = space.Lower(space.fallback()).kernel;
  EXPECT_EQ(GenerateKernel(kernel, target).spilled_bytes, 0);
  auto& launch = std::get<Launch>(kernel.body[0]);
  launch.resident = target.gpu->max_threads / launch.threads;
  EXPECT_GT(GenerateKernel(kernel, target).spilled_bytes, 0);
}

TEST_F(NvrtcTest, AConvolutionMovesSixteenBytesAtATime) {
  TestGraph graph;
  const ValueRef x =
      graph.Apply("Transpose", {graph.Input({8, 56, 56, 128})}, {{"perm", Dims{0, 3, 1, 2}}});
  const Model model = graph.Finish(
      {graph.Apply("Conv", {x, graph.Weights({128, 128, 3, 3})}, {{"pads", Dims{1, 1, 1, 1}}})});
  const std::unique_ptr<Sketch> gemm =
      FitGpuGemm(model.tasks[0].workload, ResolveTarget("cuda:sm_90"));
  const std::string ptx = CompileCuda(EmitCuda(gemm->Lower(gemm->Favourite()).kernel).text, 90).ptx;
  for (const char* wide : {"ld.global.nc.v4", "ld.shared.v4", "st.global.v4"})
    EXPECT_THAT(ptx, HasSubstr(wide));
  for (const char* slow :
       {"ld.global.nc.f32", "ld.global.nc.u32", "ld.shared.f32", ".local", "div."})
    EXPECT_EQ(ptx.find(slow), std::string::npos) << slow;
}

// Follows the first warp through a launch, with every loop at its start and every branch taken.
class BankChecker {
 public:
  BankChecker(const Kernel& kernel, const Launch& launch) : kernel_(kernel), lanes_(kWarpSize) {
    for (int64_t lane = 0; lane < kWarpSize; ++lane)
      lanes_[lane] = {{launch.block, 0}, {launch.thread, lane}};
    Walk(launch.body);
  }

  int accesses = 0;
  int conflicts = 0;

 private:
  void Walk(const Block& block) {
    for (const Statement& statement : block) {
      if (const auto* loop = std::get_if<For>(&statement)) {
        Define(loop->variable, loop->begin);
        Walk(loop->body);
      }
      if (const auto* branch = std::get_if<If>(&statement)) Walk(branch->then);
      if (const auto* write = std::get_if<Write>(&statement)) Consider(write->buffer, write->index);
      if (const auto* let = std::get_if<Let>(&statement)) {
        if (let->value.type() == Type()) Define(let->variable, let->value);
        for (const Expr& load : FindAll(let->value, Op::kLoad))
          Consider(SourceOf(load), load.arg(0));
      }
    }
  }

  void Define(const Expr& variable, const Expr& value) {
    for (Bindings& lane : lanes_) lane.emplace_back(variable, Substitute(value, lane));
  }

  // An access of N words is served in N turns, each to a share of the warp. Within a turn, no bank
  // may be asked for two words.
  void Consider(int buffer, const Expr& index) {
    if (kernel_.buffers[buffer].space != KernelBuffer::Space::kShared) return;
    const bool is_vector = index.op() == Op::kRamp;
    const int width = is_vector && IsInteger(index.arg(1), 1) ? index.lanes() : 1;
    std::map<std::pair<int64_t, int64_t>, std::set<int64_t>> words_by_turn_and_bank;
    for (int64_t lane = 0; lane < kWarpSize; ++lane) {
      const int64_t first =
          AsInteger(Substitute(is_vector ? index.arg(0) : index, lanes_[lane])).value();
      for (int64_t word = first; word < first + width; ++word)
        words_by_turn_and_bank[{lane * width / kWarpSize, word % 32}].insert(word);
    }
    ++accesses;
    for (const auto& [bank, words] : words_by_turn_and_bank) conflicts += words.size() > 1;
  }

  const Kernel& kernel_;
  std::vector<Bindings> lanes_;
};

TEST(GemmTest, SharedMemoryHasNoBankConflicts) {
  int accesses = 0;
  const auto check = [&](const Workload& workload, const Program& program, const Target&,
                         const std::string& name) {
    if (workload.operands[0].dtype == DType::kF64) return;
    const BankChecker checker(program.kernel, std::get<Launch>(program.kernel.body[0]));
    Check(checker.conflicts == 0, workload.key + "\n" + name);
    accesses += checker.accesses;
  };
  for (const auto draw : {DrawMatMul, DrawSlidingConv})
    ForDrawnSchedules("gpu_gemm", 40, draw, [] { return ResolveTarget("cuda:sm_90"); }, check);
  EXPECT_GT(accesses, 300);
}

TEST(GpuSpaceTest, SchedulesAreLegalAndWithinTheLimits) {
  CheckProperty(30, [] {
    const Target target = ResolveTarget(DrawFrom<std::string>({"sm_75", "sm_86", "sm_90"}));
    Random random(Draw(0, 1 << 30));
    const auto draw = DrawFrom(std::vector{DrawMatMul, DrawSmallBatch, DrawConv, DrawDepthwise,
                                           DrawNormalization, DrawOther});
    const Workload workload =
        DrawFlag() ? DrawModel(draw).tasks[0].workload
                   : DenseModel(Draw(1, 3000), Draw(1, 600), Draw(2, 600)).tasks[0].workload;
    const ScheduleSpace space(workload, target);
    for (int i = 0; i < 30; ++i) {
      const Schedule schedule = space.Mutate(space.Sample(random), random);
      Check(space.Contains(schedule), workload.key + ": " + ToString(schedule));
      if (i >= 3) continue;
      for (const Statement& statement : space.Lower(schedule).kernel.body) {
        const auto& launch = std::get<Launch>(statement);
        Check(launch.shared_bytes <= target.gpu->shared_bytes &&
                  launch.threads * launch.resident <= target.gpu->max_threads,
              ToString(schedule) + " exceeds a limit");
      }
    }
  });
}

TEST(GpuSpaceTest, EverySpellingOfAnArchitectureHasOneName) {
  for (const char* spelling : {"cuda:sm_90", "CUDA:SM90", "cuda:9.0", "sm_90"})
    EXPECT_EQ(ResolveTarget(spelling).name, "cuda:sm_90");
  EXPECT_EQ(TargetNameOrKind("CUDA"), "cuda");
  for (const char* spelling : {"cuda:", "cuda:sm_70", "cuda:sm_99", "cuda:h100"})
    EXPECT_THROW(ResolveTarget(spelling), UserError);
}

}  // namespace
}  // namespace tunesmith
