#include "compiler/keys/layer.h"

#include <algorithm>

#include "compiler/ops/basic.h"
#include "compiler/ops/domains.h"
#include "compiler/ops/operators.h"
#include "compiler/ops/quantization.h"
#include "compiler/ops/shared.h"
#include "compiler/with_numerics.h"
#include "support/arithmetic.h"

namespace tunesmith {
namespace {

// A first layer reads its image as it lies. Every later one has its channels last.
constexpr int64_t kMostImageChannels = 4;
constexpr int64_t kInt4Block = 32;

ValueRef Filled(DType dtype, const Dims& dims, double value) {
  Tensor tensor(dtype, dims);
  if (value != 0) FillRandomly(dtype, tensor.data(), tensor.size(), value, value, 0);
  return NewConstant(std::move(tensor));
}

class LayerBuilder {
 public:
  LayerBuilder(const Layer& layer, Passes passes) : layer_(layer), passes_(passes) {}

  Model Run() && {
    const bool is_image = layer_.is_convolution && layer_.input[1] <= kMostImageChannels;
    ValueRef y = Product(Activations(ToShape(layer_.input), layer_.is_convolution && !is_image));
    for (const std::string& word : layer_.epilogue) y = Apply(word, y);
    if (is_quantized()) y = ops::Quantize(graph_, y, Scale(), Zero());
    if (!StoresHalves()) y = ops::Widen(graph_, y);
    if (layer_.is_convolution) y = ops::MoveAxis(graph_, y, 1, RankOf(y) - 1);
    model_.graph.outputs = {{"y", y}};
    return Prepare(std::move(model_), {}, passes_);
  }

 private:
  bool is_quantized() const { return layer_.dtype == DType::kI8; }
  DType real() const { return IsFloat(layer_.dtype) ? layer_.dtype : DType::kF32; }
  // Between two layers, only a GPU keeps 16-bit floats as such.
  bool StoresHalves() const { return passes_ == Passes::kForGpus; }

  static ValueRef Scale() { return ops::Number(DType::kF32, 0.125); }
  static ValueRef Zero() { return ops::Number(DType::kU8, 128); }

  ValueRef Standard(std::string_view name, Values inputs, Attributes attributes = {}) {
    return ops::Standard(graph_, name, std::move(inputs), std::move(attributes));
  }

  // As an earlier layer leaves them.
  ValueRef Activations(Shape shape, bool channels_last) {
    const DType between = IsHalf(real()) && !StoresHalves() ? DType::kF32 : real();
    if (channels_last) std::rotate(shape.begin() + 1, shape.begin() + 2, shape.end());
    ValueRef x = NewValue(is_quantized() ? DType::kU8 : between, shape);
    model_.graph.inputs.push_back({"x", x});
    if (channels_last) x = ops::MoveAxis(graph_, x, RankOf(x) - 1, 1);
    return is_quantized() ? ops::Dequantize(graph_, {x, Scale(), Zero()})
                          : ops::AsResult(graph_, x, real());
  }

  // A stack of matrices is no weights, but keys or values.
  ValueRef Weights() {
    const Dims& dims = layer_.weights;
    if (!layer_.is_convolution && dims.size() > 2) return Activations(ToShape(dims), false);
    if (!is_quantized()) return Filled(real(), dims, 0);
    const ValueRef integers = Filled(DType::kI8, dims, 127);
    const int axis = layer_.is_convolution || layer_.transposed ? 0 : 1;
    const ValueRef scales = Filled(DType::kF32, {dims[axis]}, 0.125);
    return ops::Dequantize(graph_, {integers, ops::AlongAxis(graph_, scales, integers, axis)});
  }

  ValueRef Product(const ValueRef& x) {
    if (layer_.dtype == DType::kI4) return CodedProduct(x);
    const ValueRef weights = Weights();
    if (layer_.is_convolution) return Standard("Conv", {x, weights}, layer_.attributes);
    const ValueRef y =
        ops::MatMul(graph_, ops::Widen(graph_, x), ops::Widen(graph_, weights), layer_.transposed);
    return ops::AsResult(graph_, y, real());
  }

  ValueRef CodedProduct(const ValueRef& x) {
    if (layer_.is_convolution || layer_.weights.size() != 2)
      Refuse("int4 is for a matrix of weights");
    const int64_t columns = layer_.weights[layer_.transposed ? 0 : 1];
    const int64_t depth = layer_.weights[layer_.transposed ? 1 : 0];
    const int64_t blocks = CeilDiv(depth, kInt4Block);
    const Values inputs = {x, Filled(DType::kU8, {columns, blocks, kInt4Block / 2}, 0),
                           Filled(DType::kF32, {columns, blocks}, 1)};
    return Call(graph_, kOpsetOfOtherDomains, inputs, {true},
                {{"K", depth}, {"N", columns}, {"block_size", kInt4Block}})
        .Apply(*FindOperator("MatMulNBits", kMicrosoftDomain))[0];
  }

  ValueRef Apply(const std::string& word, const ValueRef& y) {
    if (word == "bias") {
      const Shape shape = layer_.is_convolution ? With(Shape(RankOf(y) - 1, 1), 0, y->shape[1])
                                                : Shape{y->shape.back()};
      return Standard("Add", {y, Filled(real(), Fixed(shape), 0)});
    }
    if (word == "residual")
      return Standard("Add", {y, Activations(y->shape, layer_.is_convolution)});
    if (word == "silu") return Standard("Mul", {y, Standard("Sigmoid", {y})});
    if (word == "relu6")
      return Standard("Clip", {y, ops::Number(real(), 0), ops::Number(real(), 6)});
    // ONNX's default slope.
    const OpAttributes attributes = {{"alpha", 0.01F}};
    return ops::AsResult(graph_, ops::Invoke(graph_, word, {ops::Widen(graph_, y)}, attributes),
                         real());
  }

  const Layer& layer_;
  Passes passes_;
  ImportedModel model_;
  GraphBuilder graph_{model_.graph.nodes, "the layer"};
};

}  // namespace

std::vector<std::string> EpilogueWords() {
  return {"bias",      "residual", "relu",       "relu6",   "leaky_relu", "gelu",
          "gelu_tanh", "silu",     "hard_swish", "sigmoid", "tanh"};
}

std::string KeyOf(const Layer& layer, Passes passes) {
  const Model model = WithNumerics(LayerBuilder(layer, passes).Run(), layer.numerics);
  if (model.tasks.size() != 1) Refuse("a model would run that as {} kernels", model.tasks.size());
  return model.tasks[0].workload.key;
}

}  // namespace tunesmith
