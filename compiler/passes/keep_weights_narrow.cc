#include <algorithm>
#include <map>

#include "compiler/ops/coded_weights.h"
#include "compiler/ops/shared.h"
#include "compiler/passes/byte_products.h"
#include "compiler/passes/passes.h"
#include "support/arithmetic.h"

namespace tunesmith {
namespace {

// A constant matrix that is dequantised as [columns, blocks, size] in some order of those axes.
struct BlockedMatrix {
  ops::Quantized parts;
  int64_t depth;
  int column_axis;
  std::optional<int> block_axis;
  int within_axis;

  int64_t SizeOf(std::optional<int> axis) const {
    return axis ? Fixed(parts.integers->shape[*axis]) : 1;
  }

  // Of a part that broadcasts to the integers.
  int64_t StrideOf(const ValueRef& part, std::optional<int> axis) const {
    if (!axis || IsEvenAlong(part, parts.integers, *axis)) return 0;
    return Fixed(part->strides[*axis - (RankOf(parts.integers) - RankOf(part))]);
  }

  // A scale or a zero point, as [columns, blocks].
  template <typename T>
  std::vector<T> ByBlock(const ValueRef& parameter) const {
    const std::vector<T> given = parameter->constant->ToVector<T>();
    const int64_t across = StrideOf(parameter, column_axis);
    const int64_t down = StrideOf(parameter, block_axis);
    const int64_t blocks = SizeOf(block_axis);
    std::vector<T> all(SizeOf(column_axis) * blocks);
    for (int64_t index = 0; index < all.size(); ++index)
      all[index] = given[index / blocks * across + index % blocks * down];
    return all;
  }
};

// Blocks reach their product through a reshape, and a slice if the last is short.
std::optional<BlockedMatrix> MatrixIn(Rewriter& rewriter, ValueRef x, int depth_axis) {
  if (RankOf(x) != 2 || x->dtype != DType::kF32 || !AsDims(x->shape)) return std::nullopt;
  if (const std::optional<Node> transpose = rewriter.MakerOf(x, "transpose"))
    return MatrixIn(rewriter, transpose->inputs[0], 1 - depth_axis);
  BlockedMatrix matrix{.depth = Fixed(x->shape[depth_axis]),
                       .column_axis = 1 - depth_axis,
                       .within_axis = depth_axis};
  if (const std::optional<Node> slice = rewriter.MakerOf(x, "slice")) {
    const OpAttributes& how = slice->operations[0].attributes;
    if (how.Integers("starts") != Dims{0, 0} || how.Integers("steps") != Dims{1, 1} ||
        !Same(slice->inputs[0]->shape[matrix.column_axis], x->shape[matrix.column_axis]))
      return std::nullopt;
    x = slice->inputs[0];
  }
  if (const std::optional<Node> reshape = rewriter.MakerOf(x, "reshape")) {
    const Expr columns = x->shape[matrix.column_axis];
    x = reshape->inputs[0];
    matrix.column_axis *= 2;
    matrix.block_axis = matrix.within_axis++;
    if (RankOf(x) != 3 || !Same(x->shape[matrix.column_axis], columns)) return std::nullopt;
  }
  const std::optional<ops::Quantized> parts = QuantizedIn(rewriter, x);
  if (!parts || !IsByte(parts->integers->dtype) || IsInteger(Product(x->shape), 0))
    return std::nullopt;
  matrix.parts = *parts;
  for (const ValueRef& parameter : {parts->scale, parts->zero}) {
    if (parameter && !(parameter->constant && IsEvenAlong(parameter, x, matrix.within_axis)))
      return std::nullopt;
  }
  return parts->integers->constant ? std::optional(matrix) : std::nullopt;
}

// The fewest that hold the integers and the zero points, and fill words with each block.
std::optional<int> BitsFor(const BlockedMatrix& matrix) {
  const auto& [integers, scale, zero] = matrix.parts;
  const Interval range = RangeOfBytes(*integers->constant);
  const Interval zeros = zero ? RangeOfBytes(*zero->constant) : Interval();
  for (const int bits : {2, 4, 8}) {
    const int64_t least = IsSigned(integers->dtype) ? -(1 << (bits - 1)) : 0;
    if (std::min(range.min, zeros.min) >= least &&
        std::max(range.max, zeros.max) < least + (1 << bits) &&
        (!matrix.block_axis || ops::FitsWords(matrix.SizeOf(matrix.within_axis), bits)))
      return bits;
  }
  return std::nullopt;
}

// Codes count from the least integer that their bits can stand for.
ops::CodedWeights Coded(const BlockedMatrix& matrix, int bits) {
  const auto& [integers, scale, zero] = matrix.parts;
  const Tensor& bytes = *integers->constant;
  const bool is_signed = IsSigned(bytes.dtype());
  const int shift = is_signed ? 1 << (bits - 1) : 0;

  const Dims dims = {matrix.SizeOf(matrix.column_axis), matrix.SizeOf(matrix.block_axis)};
  const int64_t size = matrix.SizeOf(matrix.within_axis);
  const int64_t across = matrix.StrideOf(integers, matrix.column_axis);
  const int64_t down = matrix.StrideOf(integers, matrix.within_axis);
  const int64_t leap = matrix.StrideOf(integers, matrix.block_axis);
  const auto fill = [&](int64_t column, std::span<uint8_t> codes) {
    for (int64_t block = 0; block < dims[1]; ++block) {
      for (int64_t k = 0; k < size; ++k)
        codes[block * size + k] = bytes.data()[column * across + block * leap + k * down] + shift;
    }
  };
  ops::CodedWeights weights{
      ops::PackCodes(dims[0], dims[1], RoundUp(size, 32 / bits), bits, fill), bits, matrix.depth,
      NewConstant(Tensor::Of(scale->dtype, dims, matrix.ByBlock<float>(scale))),
      ops::Number(DType::kF32, shift)};
  if (!zero) return weights;
  std::vector<int> zeros = matrix.ByBlock<int>(zero);
  for (int& code : zeros) code += shift;
  const bool is_one = std::ranges::count(zeros, zeros[0]) == zeros.size();
  weights.zeros = is_one ? ops::Number(DType::kF32, zeros[0])
                         : NewConstant(Tensor::Of(DType::kU8, dims, zeros));
  return weights;
}

std::optional<ops::CodedWeights> CodesIn(Rewriter& rewriter, const ValueRef& x, int depth_axis) {
  const std::optional<BlockedMatrix> matrix = MatrixIn(rewriter, x, depth_axis);
  const std::optional<int> bits = matrix ? BitsFor(*matrix) : std::nullopt;
  return bits ? std::optional(Coded(*matrix, *bits)) : std::nullopt;
}

// A convolution widens its weights as it reads them, and then scales each channel.
ValueRef Convolved(Rewriter& rewriter, const Node& node) {
  GraphBuilder& graph = rewriter.graph();
  const std::optional<ProductNode> product = ProductNode::Of(node);
  const std::optional<ops::Quantized> weights = QuantizedIn(rewriter, node.inputs[1]);
  if (!product || !weights || node.output()->dtype != DType::kF32 ||
      !IsByte(weights->integers->dtype) || !weights->integers->constant ||
      (weights->zero && !weights->zero->constant) || !product->IsEvenAlongDepth(weights->scale, 1))
    return nullptr;
  const ValueRef scale = product->ForResults(graph, AsFloat(graph, weights->scale), 1);
  const ValueRef centred = CentredWeights(graph, *weights);
  return ops::Mul(graph, product->On(graph, node.inputs[0], centred, DType::kF32), scale);
}

ValueRef OnNarrowWeights(Rewriter& rewriter, const Node& node) {
  GraphBuilder& graph = rewriter.graph();
  if (node.Is("conv")) return Convolved(rewriter, node);
  if (node.Is("matmul")) {
    const int depth_axis = node.operations[0].attributes.Has("transpose_b") ? 1 : 0;
    const std::optional<ops::CodedWeights> weights = CodesIn(rewriter, node.inputs[1], depth_axis);
    return weights ? ops::MultiplyCoded(graph, node.inputs[0], *weights, false) : nullptr;
  }
  const bool looks_up = node.Is("gather") || node.Is("pick");
  if (!looks_up || node.operations[0].attributes.Integers("axis") != Dims{0}) return nullptr;
  const std::optional<ops::CodedWeights> table = CodesIn(rewriter, node.inputs[0], 1);
  if (!table) return nullptr;
  if (node.Is("gather")) return ops::GatherCoded(graph, *table, node.inputs[1]);
  const ValueRef index = ops::Sizes(graph, {node.stages()[0].value.arg(0)});
  return ops::GatherCoded(graph, *table, ops::Reshape(graph, index, {}));
}

}  // namespace

void KeepWeightsNarrow(Graph& graph) {
  Rewriter::Apply(graph, OnNarrowWeights);

  // The layers that read one tensor share its rounding to bytes.
  std::map<std::pair<Values, std::string>, ValueRef> roundings;
  Rewriter::Apply(graph, [&](Rewriter&, const Node& node) -> ValueRef {
    if (!node.Is("block_steps") && !node.Is("block_quantize")) return nullptr;
    const auto [first, is_new] =
        roundings.try_emplace({node.inputs, ToString(node.output()->shape)}, node.output());
    return is_new ? nullptr : first->second;
  });
}

}  // namespace tunesmith
