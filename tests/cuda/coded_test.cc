// Products with weights that are codes, against floats and against bytes.

#include "compiler/ops/basic.h"
#include "compiler/ops/coded_weights.h"
#include "tests/cuda/one_sketch_test.h"
#include "tests/harness/draw_narrow.h"
#include "tests/harness/property.h"

namespace tunesmith {
namespace {

using enum DType;

// In blocks of 32.
Model Layer(TestGraph& graph, const ValueRef& x, int64_t columns, int bits, bool in_bytes) {
  const int64_t depth = *AsInteger(x->shape.back());
  const Dims blocks = {columns, depth / 32};
  const ops::CodedWeights weights{
      graph.Weights({columns, blocks[1], int64_t{4} * bits}, kU8, 0, 255), bits, depth,
      graph.Weights(blocks), graph.Weights(blocks, kU8, 0, (1 << bits) - 1)};
  return graph.Finish({ops::MultiplyCoded(graph.builder(), x, weights, in_bytes)});
}

class GpuCodedTest : public OneSketchTest {
 protected:
  GpuCodedTest() : OneSketchTest("gpu_coded") {}

  void CheckDrawn(int cases, int64_t tensor_cores, const std::function<Model()>& draw) {
    CheckProperty(cases, [&] {
      Random random(Draw(0, 1 << 30));
      for (const Task& task : draw().tasks) {
        if (task.workload.key.starts_with("coded_matmul"))
          ExpectRight(task.workload, random, {{"tensor_cores", tensor_cores}});
      }
    });
  }
};

TEST_F(GpuCodedTest, IsRightInRegisters) {
  CheckDrawn(12, 0, [] { return DrawModel(DrawCodedMatMul); });
}

TEST_F(GpuCodedTest, IsRightOnTensorCores) {
  CheckDrawn(6, 1, [] { return DrawModel(DrawCodedMatMul); });
  for (const DType dtype : {kF32, kF16, kBF16}) {
    CheckDrawn(3, 1, [&] {
      TestGraph graph;
      const ValueRef x = graph.Input({Draw(1, 70), 32 * Draw(1, 9)}, dtype);
      return Layer(graph, ops::Widen(graph.builder(), x), Draw(2, 70), DrawFrom<int>({2, 4, 8}),
                   false);
    });
  }
}

TEST_F(GpuCodedTest, IsRightForAnyNumberOfRows) {
  std::vector<std::vector<Tensor>> calls;
  for (const int64_t rows : {0, 1, 3, 8, 41}) calls.push_back({RandomTensor({rows, 96})});
  for (const bool in_bytes : {false, true}) {
    TestGraph graph;
    const Model model = Layer(graph, graph.OpenInput({graph.Open({1, 32}), 96}), 21, 4, in_bytes);
    for (const int64_t tensor_cores : {0, 1})
      ExpectLikeCpu(model, {{"tensor_cores", tensor_cores}}, calls);
  }
}

TEST_F(GpuCodedTest, IsTheFallbackForATokenAndForAPrompt) {
  for (const int64_t rows : {1, 256}) {
    for (const bool in_bytes : {false, true}) {
      TestGraph graph;
      ExpectFallback(
          Layer(graph, graph.Input({rows, 576}), 1536, 4, in_bytes).tasks.back().workload);
    }
  }
}

}  // namespace
}  // namespace tunesmith
