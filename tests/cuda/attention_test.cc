// Attention in one launch, in the spellings that exporters have for it.

#include <algorithm>
#include <cmath>

#include "compiler/ops/basic.h"
#include "tests/cuda/one_sketch_test.h"
#include "tests/harness/draw_wholes.h"
#include "tests/harness/property.h"

namespace tunesmith {
namespace {

using enum DType;

// What becomes of the softmax's result.
enum class Ending : uint8_t { kNothing, kNanReplaced, kRowsReplaced, kMaskedAgain, kScaledByHead };

ValueRef Ended(TestGraph& graph, const ValueRef& shares, Ending ending) {
  const Shape& shape = shares->shape;
  const ValueRef other = ops::Number(shares->dtype, 0.25);
  switch (ending) {
    case Ending::kNothing: return shares;
    case Ending::kNanReplaced:
      return graph.Apply("Where", {graph.Apply("IsNaN", {shares}), other, shares});
    case Ending::kRowsReplaced:
      return graph.Apply("Where", {graph.OpenInput({shape[2], 1}, kBool), shares, other});
    case Ending::kMaskedAgain:
      return graph.Apply("Where", {graph.OpenInput({shape[2], shape[3]}, kBool), other, shares});
    default: return graph.Apply("Mul", {shares, graph.OpenInput({shape[1], 1, 1}, shares->dtype)});
  }
}

// The factors are [batch, heads, positions, size].
ValueRef Spelled(TestGraph& graph, const Values& factors, const ValueRef& mask, Ending ending) {
  const ValueRef keys = graph.Apply("Transpose", {factors[1]}, {{"perm", Dims{0, 1, 3, 2}}});
  ValueRef scores = graph.Apply(
      "Div", {graph.Apply("MatMul", {factors[0], keys}), ops::Number(keys->dtype, 0.75)});
  if (mask) scores = graph.Apply("Add", {scores, mask});
  return graph.Apply("MatMul",
                     {Ended(graph, graph.Apply("Softmax", {scores}), ending), factors[2]});
}

// In any of the layouts that a transpose or a slice gives.
ValueRef DrawFactor(TestGraph& graph, const Shape& shape, DType dtype) {
  const Dims order = DrawFrom<Dims>({{0, 1, 2, 3}, {0, 2, 1, 3}, {0, 1, 3, 2}});
  const int64_t skipped = DrawFrom<int64_t>({0, 0, 0, 1, 8});
  Shape stored;
  for (const int64_t axis : order) stored.push_back(shape[axis] + (axis == 3 ? skipped : 0));
  const ValueRef whole = ops::Transpose(graph.builder(), graph.OpenInput(stored, dtype), order);
  return ops::Part(graph.builder(), whole, 3, skipped, shape[3]);
}

// What the tuner measures of a chain with open sizes.
Workload SampleOf(const Model& model) {
  return std::ranges::max(model.tasks, {},
                          [](const Task& task) { return task.workload.stages.size(); })
      .samples.at(0)
      .workload;
}

Workload DrawSpelled(DType dtype) {
  TestGraph graph;
  const int64_t batch = Draw(1, 2);
  const int64_t heads = Draw(1, 2);
  const Expr queries = graph.Open({DrawFlag() ? Draw(1, 4) : Draw(1, 70)});
  const Expr keys = graph.Open({DrawFlag() ? 32 * Draw(1, 5) : Draw(1, 200)});
  const auto size = [] { return DrawFlag() ? 8 * Draw(1, 5) : Draw(2, 40); };
  const int64_t depth = size();
  const Values factors = {DrawFactor(graph, {batch, heads, queries, depth}, dtype),
                          DrawFactor(graph, {batch, heads, keys, depth}, dtype),
                          DrawFactor(graph, {batch, heads, keys, size()}, dtype)};
  const ValueRef mask =
      DrawFlag() ? nullptr : graph.OpenInput({batch, 1, DrawFlag() ? queries : 1, keys}, dtype);
  ValueRef y = Spelled(graph, factors, mask, static_cast<Ending>(Draw(0, 4)));
  // The float32 that it is rounded from is held to a finer tolerance.
  if (IsHalf(dtype) && DrawFlag()) y = ops::Widen(graph.builder(), y);
  return SampleOf(graph.Finish({y}));
}

// Grouped heads, with a mask for each query.
Model Decoder(const Dims& sample, int64_t size) {
  TestGraph graph;
  Shape counts;
  for (const int64_t count : sample) counts.push_back(graph.Open({count}));
  const Values inputs = {graph.OpenInput({counts[0], 6, counts[1], size}),
                         graph.OpenInput({counts[0], 2, counts[2], size}),
                         graph.OpenInput({counts[0], 2, counts[2], size}),
                         graph.OpenInput({counts[1], counts[2]})};
  return graph.Finish({graph.Apply("Attention", inputs)});
}

class GpuAttentionTest : public OneSketchTest {
 protected:
  GpuAttentionTest() : OneSketchTest("gpu_attention") {}

  void CheckDrawn(int cases, int64_t tensor_cores, const std::function<Workload()>& draw) {
    CheckProperty(cases, [&] {
      Random random(Draw(0, 1 << 30));
      ExpectRight(draw(), random, {{"tensor_cores", tensor_cores}});
    });
  }

  // The second query sees no key. The third sees only the last few, and the fourth the first.
  static Tensor Mask(int64_t queries, int64_t keys) {
    std::vector<float> mask(queries * keys);
    for (int64_t query = 1; query < std::min<int64_t>(queries, 4); ++query) {
      for (int64_t key = 0; key < keys; ++key) {
        if (!(query == 2 && key + 3 >= keys) && !(query == 3 && key == 0))
          mask[query * keys + key] = -HUGE_VALF;
      }
    }
    return Tensor::Of(kF32, {queries, keys}, mask);
  }

  // Each has the batch, the queries and the keys.
  static std::vector<std::vector<Tensor>> Calls(int64_t heads, const std::vector<Dims>& counts) {
    std::vector<std::vector<Tensor>> calls;
    for (const Dims& count : counts) {
      const Dims cache = {count[0], 2, count[2], kSize};
      calls.push_back({RandomTensor({count[0], heads, count[1], kSize}, 4), RandomTensor(cache, 3),
                       RandomTensor(cache), Mask(count[1], count[2])});
    }
    return calls;
  }

  static constexpr int64_t kSize = 8;
};

TEST_F(GpuAttentionTest, IsRightInRegisterTiles) {
  CheckDrawn(12, 0, [] { return DrawSpelled(DrawFrom<DType>({kF32, kF32, kF32, kF16, kF64})); });
}

TEST_F(GpuAttentionTest, IsRightOnTensorCores) {
  CheckDrawn(12, 1, [] { return DrawSpelled(DrawFrom<DType>({kF32, kF16, kBF16})); });
}

TEST_F(GpuAttentionTest, IsRightInTf32) {
  CheckDrawn(3, 1, [] {
    Workload workload = DrawSpelled(DrawFrom<DType>({kF32, kF32, kF16}));
    workload.numerics.may_use_tf32 = true;
    return workload;
  });
}

TEST_F(GpuAttentionTest, IsRightForWideHeads) {
  Random random;
  for (const int64_t tensor_cores : {0, 1})
    ExpectRight(SampleOf(Decoder({1, 3, 40}, 264)), random, {{"tensor_cores", tensor_cores}});
}

TEST_F(GpuAttentionTest, IsRightForGroupedHeads) {
  for (const int64_t tensor_cores : {0, 1}) CheckDrawn(3, tensor_cores, DrawAttention);
}

TEST_F(GpuAttentionTest, IsRightAtAnyOpenSize) {
  const Model model = Decoder({1, 4, 64}, kSize);
  const auto calls = Calls(6, {{1, 1, 1},
                               {2, 5, 70},
                               {1, 4, 300},
                               {1, 3, 0},
                               {0, 3, 5},
                               {1, 0, 5},
                               {3, 23, 9},
                               {1, 1, 5000}});
  for (const int64_t tensor_cores : {0, 1}) {
    ExpectLikeCpu(model, {{"tensor_cores", tensor_cores}, {"thread_keys", 1}, {"key_warps", 2}},
                  calls);
  }
}

// Equal terms are the worst for a long sum, since their roundings do not cancel.
TEST_F(GpuAttentionTest, VeryManyKeysLoseNoDigits) {
  constexpr int64_t kKeys = 100'000;
  TestGraph graph;
  const Expr keys = graph.Open({2});
  const Values factors = {graph.Input({1, 1, 2, 4}), graph.OpenInput({1, 1, keys, 4}),
                          graph.OpenInput({1, 1, keys, 4})};
  const Model model = graph.Finish({Spelled(graph, factors, nullptr, Ending::kNothing)});
  const Tensor same = Tensor::Of(kF32, {1, 1, kKeys, 4}, std::vector<float>(4 * kKeys, 0.7F));
  ExpectLikeCpu(model, {{"tensor_cores", 0}, {"lanes", 4}, {"thread_keys", 1}, {"key_warps", 1}},
                {{RandomTensor({1, 1, 2, 4}), same, same}});
}

TEST_F(GpuAttentionTest, AWhollyMaskedRowGetsWhatTheModelSays) {
  for (const Ending ending : {Ending::kNothing, Ending::kNanReplaced}) {
    TestGraph graph;
    const Expr keys = graph.Open({64});
    const Values factors = {graph.Input({1, 2, 5, kSize}), graph.OpenInput({1, 2, keys, kSize}),
                            graph.OpenInput({1, 2, keys, kSize})};
    const Model model = graph.Finish({Spelled(graph, factors, graph.OpenInput({5, keys}), ending)});
    ExpectLikeCpu(model, {{"thread_keys", 1}, {"key_warps", 2}},
                  Calls(2, {{1, 5, 0}, {1, 5, 7}, {1, 5, 300}}));
  }
}

TEST_F(GpuAttentionTest, IsTheFallbackForAPromptAndForAToken) {
  for (const Dims& counts : {Dims{2, 512, 512}, Dims{1, 1, 2000}})
    ExpectFallback(SampleOf(Decoder(counts, 64)));
}

}  // namespace
}  // namespace tunesmith
