// ONNX Runtime's operators on weights of a few bits, with a scale for each block.

#include <bit>

#include "compiler/graph/refusals.h"
#include "compiler/ops/coded_weights.h"
#include "compiler/ops/domains.h"
#include "compiler/ops/shared.h"
#include "support/arithmetic.h"

namespace tunesmith {
namespace {

int ReadBits(Call& call) {
  const int64_t bits = call.Int("bits", 4);
  if (bits != 2 && bits != 4 && bits != 8)
    RefuseUnsupported("bits is {}, and must be 2, 4 or 8", bits);
  return static_cast<int>(bits);
}

int64_t CheckedBlockSize(int64_t size) {
  if (size < 16 || size > INT32_MAX || !std::has_single_bit(static_cast<uint64_t>(size)))
    Refuse("block_size is {}, and must be a power of two from 16 on", size);
  return size;
}

// Rows of codes as these operators pack them: the earlier in the lower bits, and each row in whole
// bytes. Older files have them flat.
class PackedRows {
 public:
  PackedRows(Call& call, size_t input, int64_t rows, int64_t codes, int bits)
      : bytes_(call.ConstantInput(input)), row_bytes_(CeilDiv(codes * bits, 8)), bits_(bits) {
    if (bytes_.dtype() != DType::kU8 || bytes_.size() != CheckedElementCount({rows, row_bytes_})) {
      Refuse("input {} is {} {}, expected {} rows of {} uint8", input, Name(bytes_.dtype()),
             ToString(bytes_.dims()), rows, row_bytes_);
    }
  }

  void Unpack(int64_t row, std::span<uint8_t> codes) const {
    const auto* bytes = reinterpret_cast<const uint8_t*>(bytes_.data()) + row * row_bytes_;
    for (size_t index = 0; index < codes.size(); ++index)
      codes[index] = bytes[index * bits_ / 8] >> (index * bits_ % 8) & ((1 << bits_) - 1);
  }

  // One to a byte. The last dimension goes along a row.
  ValueRef Unpacked(const Dims& dims) const {
    Tensor codes(DType::kU8, dims);
    for (int64_t row = 0; row * dims.back() < codes.size(); ++row) {
      Unpack(row, {reinterpret_cast<uint8_t*>(codes.data()) + row * dims.back(),
                   static_cast<size_t>(dims.back())});
    }
    return NewConstant(std::move(codes));
  }

 private:
  Tensor bytes_;
  int64_t row_bytes_;
  int bits_;
};

Values MatMulNBits(Call& call) {
  constexpr int64_t kLevelOfBytes = 4;
  GraphBuilder& graph = call.graph;
  const ValueRef x = call.FloatInput(0);
  ExpectRankAtLeast(x, 1);
  ExpectSameType({x, call.Input(2)});
  if (x->dtype != DType::kF32) Refuse("it does not take {}", Name(x->dtype));
  if (call.Flag("weight_prepacked")) RefuseUnsupported("its weights are packed for CUDA");
  if (call.AnyInput(4)) RefuseUnsupported("g_idx is not supported");
  const int bits = ReadBits(call);
  const int64_t columns = call.Required<int64_t>("N");
  const int64_t depth = call.Required<int64_t>("K");
  const int64_t size = CheckedBlockSize(call.Required<int64_t>("block_size"));
  if (CheckedElementCount({columns, depth}) == 0) Refuse("N and K must not be 0");
  const Dims blocks = {columns, CeilDiv(depth, size)};

  const auto by_block = [&](size_t input) {
    const ValueRef given = call.FloatInput(input);
    graph.Require(Equal(Product(given->shape), Product(ToShape(blocks))),
                  "input {} has shape {}, expected {}",
                  {static_cast<int64_t>(input), given->shape, ToShape(blocks)});
    return ops::Reshape(graph, given, ToShape(blocks));
  };
  const PackedRows codes(call, 1, columns, blocks[1] * size, bits);
  ops::CodedWeights weights{
      ops::PackCodes(columns, blocks[1], size, bits, std::bind_front(&PackedRows::Unpack, &codes)),
      bits, depth, by_block(2), ops::Number(DType::kF32, 1 << (bits - 1))};
  if (const ValueRef zeros = call.OptionalInput(3)) {
    weights.zeros = IsFloat(zeros->dtype)
                        ? by_block(3)
                        : PackedRows(call, 3, columns, blocks[1], bits).Unpacked(blocks);
  }
  const ValueRef y =
      ops::MultiplyCoded(graph, x, weights, call.Int("accuracy_level", 0) == kLevelOfBytes);
  const ValueRef bias = call.OptionalInput(5);
  return {bias ? ops::Add(graph, y, ops::Conform(graph, bias, {columns}, "the bias")) : y};
}

// A pass finds the lookup in the dequantised table, and keeps that narrow.
Values GatherBlockQuantized(Call& call) {
  GraphBuilder& graph = call.graph;
  const int bits = ReadBits(call);
  const int64_t size = CheckedBlockSize(call.Int("block_size", 128));
  Values parts = {call.StoredInput(0), call.StoredInput(2), call.AnyInput(3)};
  ExpectRankAtLeast(parts[0], 1);
  if (parts[0]->dtype == DType::kU8) {
    ExpectRank(parts[1], RankOf(parts[0]));
    const auto unpacked = [&](size_t input, Dims dims) {
      const int64_t rows = CheckedElementCount({dims.begin(), dims.end() - 1});
      return PackedRows(call, input, rows, dims.back(), bits).Unpacked(dims);
    };
    Dims dims = Fixed(parts[0]->shape);
    dims.back() *= 8 / bits;
    parts[0] = unpacked(0, dims);
    const Dims blocks = Fixed(parts[1]->shape);
    const auto middle = static_cast<char>(1 << (bits - 1));
    parts[2] =
        parts[2]
            ? unpacked(3, blocks)
            : NewConstant({DType::kU8, blocks, std::string(CheckedElementCount(blocks), middle)});
  }
  const DType dtype = parts[1]->dtype;
  const ValueRef table = ops::Standard(graph, "DequantizeLinear", parts,
                                       {{"axis", call.Int("quantize_axis", 1)},
                                        {"block_size", size},
                                        {"output_dtype", int64_t{OnnxCode(DType::kF32)}}});
  const ValueRef rows = ops::Standard(graph, "Gather", {table, call.Input(1)},
                                      {{"axis", call.Int("gather_axis", 0)}});
  return {ops::AsResult(graph, rows, dtype)};
}

constexpr Operator kOperators[] = {
    {"MatMulNBits", MatMulNBits, "Constant weights. No `g_idx` or `weight_prepacked`."},
    {"GatherBlockQuantized", GatherBlockQuantized, "An index out of range fails the run."},
};

}  // namespace

std::span<const Operator> BlockedWeightOperators() { return kOperators; }

}  // namespace tunesmith
