// ldmatrix and mma. Both work on tiles of 8 rows of 16 bytes, each of which is one register of a
// warp: lane L has word L % 4 of row L / 4.

#include <algorithm>

#include "tests/cuda/stand_in/ptx/addresses.h"
#include "tests/cuda/stand_in/ptx/instructions.h"
#include "tests/cuda/stand_in/ptx/rounding.h"

namespace stand_in::ptx {
namespace {

constexpr int kRows = 8;
constexpr int kRowBytes = 16;

// Lanes 8 T to 8 T + 7 give the rows of tile T. The second source is the mask of those whose
// addresses have to be valid.
template <bool kTransposed>
void LoadTiles(Warp& warp, const Instruction& instruction) {
  const Lanes<char*> rows =
      Locate(warp, {instruction.space, instruction.sources[0], instruction.immediate, kRowBytes,
                    warp.Read(instruction.sources[1])[0], Access::kReadForWarp, instruction.text});
  for (int tile = 0; tile < instruction.result_count; ++tile) {
    using Tile = std::array<std::array<uint16_t, kRows>, kRows>;
    Tile stored;
    for (int row = 0; row < kRows; ++row)
      std::memcpy(&stored[row], rows[tile * kRows + row], kRowBytes);
    Tile loaded = stored;
    for (int row = 0; row < kRows && kTransposed; ++row) {
      for (int column = 0; column < kRows; ++column) loaded[row][column] = stored[column][row];
    }
    warp.Write(instruction.results[tile], std::bit_cast<Lanes<uint32_t>>(loaded));
  }
}

// The types of factors: how each is stored, and its value in a type that holds sums of products.
struct Float16 {
  using Stored = uint16_t;
  static double Value(Stored bits) { return FromFloat16(bits); }
};

struct Bfloat16 {
  using Stored = uint16_t;
  static double Value(Stored bits) { return FromBfloat16(bits); }
};

struct Tf32 {
  using Stored = uint32_t;
  static double Value(Stored bits) { return FromBits<float>(bits & ~0x1fffU); }
};

template <typename T>
struct Byte {
  using Stored = T;
  static int32_t Value(Stored bits) { return bits; }
};

template <typename Factor>
constexpr int kDepth = kRowBytes / sizeof(typename Factor::Stored);

// Row after row.
template <typename Factor>
auto ValuesOf(const Lanes<uint32_t>& tile) {
  constexpr int kCount = kRows * kDepth<Factor>;
  const auto stored = std::bit_cast<std::array<typename Factor::Stored, kCount>>(tile);
  std::array<decltype(Factor::Value(0)), kCount> values;
  for (int index = 0; index < kCount; ++index) values[index] = Factor::Value(stored[index]);
  return values;
}

uint32_t Accumulate(uint32_t sum, int32_t products) { return sum + products; }

// Tensor cores drop the bits that do not fit, where an addition would round.
uint32_t Accumulate(uint32_t sum, double products) {
  const double exact = FromBits<float>(sum) + products;
  return ToBits(Canonical(static_cast<float>(FromBits<double>(ToBits(exact) >> 29 << 29))));
}

// The sources are the tiles of A, down and then along; those of B, whose rows are B's columns; and
// for each 8 rows of C, its even columns and its odd ones. The sums are cut after each tile of the
// depth, as sm_80 does, which of all GPUs does so most often.
template <typename A, typename B>
void MultiplyTiles(Warp& warp, const Instruction& instruction) {
  constexpr int kTileDepth = kDepth<A>;
  using Value = decltype(A::Value(0));
  const int down = instruction.result_count / 2;
  const int along = (instruction.source_count - instruction.result_count) / (down + 1);
  const Register* a_tiles = instruction.sources.data();
  const Register* b_tiles = a_tiles + static_cast<ptrdiff_t>(down * along);
  std::array<Lanes<uint32_t>, 4> sums;
  for (int index = 0; index < 2 * down; ++index) sums[index] = warp.Read(b_tiles[along + index]);

  for (int step = 0; step < along; ++step) {
    const auto columns = ValuesOf<B>(warp.Read(b_tiles[step]));
    Value b[kTileDepth][kRows];
    for (int column = 0; column < kRows; ++column) {
      for (int k = 0; k < kTileDepth; ++k) b[k][column] = columns[column * kTileDepth + k];
    }
    for (int half = 0; half < down; ++half) {
      const auto a = ValuesOf<A>(warp.Read(a_tiles[step * down + half]));
      Value products[kRows * kRows] = {};
      for (int row = 0; row < kRows; ++row) {
        for (int k = 0; k < kTileDepth; ++k) {
#pragma GCC unroll 1  // Or it is unrolled before it can be vectorised.
          for (int column = 0; column < kRows; ++column)
            products[row * kRows + column] += a[row * kTileDepth + k] * b[k][column];
        }
      }
      for (int lane = 0; lane < kWarpSize; ++lane) {
        sums[2 * half][lane] = Accumulate(sums[2 * half][lane], products[2 * lane]);
        sums[2 * half + 1][lane] = Accumulate(sums[2 * half + 1][lane], products[2 * lane + 1]);
      }
    }
  }
  for (int index = 0; index < 2 * down; ++index)
    warp.Write(instruction.results[index], sums[index]);
  ++warp.block.counts.mma;
}

void DecodeLoadTiles(Decoder& decoder) {
  const std::string_view number = decoder.TakeOneOf({"x1", "x2", "x4"});
  Decoder::Expect(!number.empty() && decoder.Take("m8n8") && decoder.Take("b16"));
  decoder.NeedsTarget(75);
  const int count = number[1] - '0';
  const bool is_shared = !decoder.TakeOneOf({"shared", "shared::cta"}).empty();
  // On sm_75, even the addresses that go unused must be valid.
  const Mask checked = kWholeWarp >> (decoder.builder().sm < 80 ? 0 : kWarpSize - count * kRows);
  Instruction& step =
      decoder.Emit(decoder.Take("trans") ? LoadTiles<true> : LoadTiles<false>,
                   {decoder.Read(1, is_shared ? kB32 : kB64), decoder.Constant(checked)},
                   std::vector(count, kB32));
  step.space = is_shared ? Space::kShared : Space::kGeneric;
  step.immediate = decoder.operand(1).offset;
  decoder.AssignElements(kB32, step);
}

struct Shape {
  std::string_view name;
  std::string_view factor;  // With u8 standing for s8 too.
  int down;                 // In tiles.
  int along;
  int sm;
};

constexpr Shape kShapes[] = {
    {"m16n8k8", "f16", 2, 1, 75},   {"m16n8k16", "f16", 2, 2, 80}, {"m16n8k8", "bf16", 2, 1, 80},
    {"m16n8k16", "bf16", 2, 2, 80}, {"m16n8k4", "tf32", 2, 1, 80}, {"m16n8k8", "tf32", 2, 2, 80},
    {"m8n8k16", "u8", 1, 1, 75},    {"m16n8k16", "u8", 2, 1, 80},  {"m16n8k32", "u8", 2, 2, 80}};

Handler MultiplierOf(Type a, Type b) {
  if (a.kind == Type::kFloat) {
    Decoder::Expect(a == b);
    if (a.name == "f16") return MultiplyTiles<Float16, Float16>;
    return a.name == "bf16" ? MultiplyTiles<Bfloat16, Bfloat16> : MultiplyTiles<Tf32, Tf32>;
  }
  Decoder::Expect(b.bits == 8);
  const auto with = [&]<typename A>(A) {
    return b.kind == Type::kSigned ? MultiplyTiles<A, Byte<int8_t>>
                                   : MultiplyTiles<A, Byte<uint8_t>>;
  };
  return a.kind == Type::kSigned ? with(Byte<int8_t>()) : with(Byte<uint8_t>());
}

void DecodeMultiply(Decoder& decoder) {
  const Type sum = decoder.TakeType();
  const Type a = decoder.TakeType();
  const Type b = decoder.TakeType();
  const Shape* shape = std::ranges::find_if(kShapes, [&](const Shape& each) {
    return each.factor == (a.name == "s8" ? "u8" : a.name) && decoder.Take(each.name);
  });
  Decoder::Expect(shape != std::end(kShapes) && decoder.TakeType() == sum &&
                  sum.name == (a.kind == Type::kFloat ? "f32" : "s32") &&
                  decoder.statement().word.find(".row.col") != std::string_view::npos &&
                  decoder.Take("row") && decoder.Take("col"));
  decoder.NeedsTarget(shape->sm);
  const int counts[] = {shape->down * shape->along, shape->along, 2 * shape->down};
  std::vector<Register> sources;
  for (size_t index = 0; index < std::size(counts); ++index) {
    for (const Operand& element : decoder.Elements(index + 1, counts[index]))
      sources.push_back(decoder.Read(element, index == 2 ? sum : kB32));
  }
  decoder.AssignElements(sum,
                         decoder.Emit(MultiplierOf(a, b), sources, std::vector(counts[2], sum)));
}

}  // namespace

bool DecodeMatrix(Decoder& decoder) {
  if (decoder.opcode() != "ldmatrix" && decoder.opcode() != "mma") return false;
  Decoder::Expect(decoder.Take("sync") && decoder.Take("aligned"));
  decoder.NeedsWholeWarp();
  decoder.opcode() == "mma" ? DecodeMultiply(decoder) : DecodeLoadTiles(decoder);
  return true;
}

}  // namespace stand_in::ptx
