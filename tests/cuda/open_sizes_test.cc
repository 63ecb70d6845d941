// Holds the GPU's kernels of open workloads to their definitions, at sizes that they do not expect.

#include "compiler/loops/inline.h"
#include "compiler/sketches/space.h"
#include "tests/cuda/gpu_test.h"
#include "tests/harness/draw_open.h"
#include "tests/harness/property.h"

namespace tunesmith {
namespace {

// A job has no sizes, so they go into the code.
Program AtSizes(Program program, const Dims& sizes) {
  Kernel& kernel = program.kernel;
  Inlining inlining;
  for (const Expr& size : std::exchange(kernel.sizes, {}))
    inlining.sizes.emplace_back(size, Cast(DType::kI64, sizes[inlining.sizes.size()]));
  for (KernelBuffer& buffer : kernel.buffers) {
    inlining.buffers.push_back({static_cast<int>(inlining.buffers.size())});
    if (buffer.offset.defined()) buffer.offset = Substitute(buffer.offset, inlining.sizes);
  }
  kernel.scratch_bytes = Substitute(kernel.scratch_bytes, inlining.sizes);
  kernel.body = inlining.Apply(kernel.body);
  return program;
}

class GpuOpenSizesTest : public GpuTest {
 protected:
  void ExpectRightAt(const Workload& open, const ScheduleSpace& space, const Schedule& schedule,
                     const Dims& sizes) {
    const Measurement result = measurer.Measure(
        JobFor(WithSizes(open, ToShape(sizes)), AtSizes(space.Lower(schedule), sizes)));
    Check(result.outcome == Outcome::kOk,
          fmt::format("{} at {} under {}: {}", open.key, ToString(sizes), ToString(schedule),
                      result.cause));
  }

  void ExpectRightAtAnySize(int cases, ValueRef (*draw)(TestGraph&), const std::string& sketch) {
    CheckProperty(cases, [&] {
      TestGraph graph;
      Random random(Draw(0, 1 << 30));
      const Workload open = graph.Finish({draw(graph)}).tasks.at(0).workload;
      const ScheduleSpace space(open, target);
      Check(space.Adapt({sketch}).has_value(), sketch + " does not fit " + open.key);
      Schedule schedule;
      while (schedule.sketch != sketch) schedule = space.Sample(random);
      ExpectRightAt(open, space, schedule, DrawList(open.sizes.size(), 1, DrawFlag() ? 3 : 12));
    });
  }
};

TEST_F(GpuOpenSizesTest, DenseLayersAreRight) {
  for (const char* sketch : {"gpu_gemm", "gpu_mma"})
    ExpectRightAtAnySize(4, DrawLargeOpenDense, sketch);
}

TEST_F(GpuOpenSizesTest, ProductsOfTwoOpenTensorsAreRight) {
  ExpectRightAtAnySize(4, DrawOpenProduct, "gpu_gemm");
  ExpectRightAtAnySize(4, DrawOpenQueriesAndKeys, "gpu_mma");
}

TEST_F(GpuOpenSizesTest, ConvolutionsAreRight) {
  for (const char* sketch : {"gpu_gemm", "gpu_mma"})
    ExpectRightAtAnySize(3, DrawOpenWinograd, sketch);
}

TEST_F(GpuOpenSizesTest, ASplitProductTakesMoreTilesThanThereAreCounters) {
  TestGraph graph;
  const ValueRef x = graph.OpenInput({graph.Open({16}), 32});
  const Workload open =
      graph.Finish({graph.Apply("MatMul", {x, graph.Weights({32, 16})})}).tasks.at(0).workload;
  const ScheduleSpace space(open, target);
  Schedule schedule = space.Adapt({"gpu_mma"}).value();
  for (auto& [name, value] : schedule.decisions) value = name.ends_with("parts") ? 2 : 1;
  schedule = space.Adapt(schedule).value();
  ASSERT_NE(ToString(schedule).find("parts=2"), std::string::npos);
  ExpectRightAt(open, space, schedule, {16 * 4200});
}

}  // namespace
}  // namespace tunesmith
