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

// The types of factors: how each is stored, and its value in a type that holds products exactly.
struct Float16 {
  using Stored = uint16_t;
  static float Value(Stored bits) { return FromFloat16(bits); }
};

struct Bfloat16 {
  using Stored = uint16_t;
  static float Value(Stored bits) { return FromBfloat16(bits); }
};

struct Tf32 {
  using Stored = uint32_t;
  static float Value(Stored bits) { return FromBits<float>(bits & ~0x1fffU); }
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

// Eight rows of C, or what one step along the depth adds to them. Lane L has places 2 L and 2 L
// + 1.
constexpr int kPlaces = kRows * kRows;
template <typename T>
using Square = std::array<T, kPlaces>;

template <typename A, typename B>
auto ProductsOf(const Lanes<uint32_t>& a_tile, const Lanes<uint32_t>& b_tile) {
  const auto a = ValuesOf<A>(a_tile);
  const auto b = ValuesOf<B>(b_tile);
  using Value = typename decltype(a)::value_type;
  std::array<Square<Value>, kDepth<A>> products;
  for (int k = 0; k < kDepth<A>; ++k) {
    std::array<Value, kRows> across;
    for (int column = 0; column < kRows; ++column) across[column] = b[column * kDepth<A> + k];
    for (int row = 0; row < kRows; ++row) {
#pragma GCC unroll 1  // Or it is unrolled before it can be vectorised.
      for (int column = 0; column < kRows; ++column)
        products[k][row * kRows + column] = a[row * kDepth<A> + k] * across[column];
    }
  }
  return products;
}

template <size_t kCount>
void Accumulate(Square<uint32_t>& sums, const std::array<Square<int32_t>, kCount>& products) {
  for (int place = 0; place < kPlaces; ++place) {
    for (const Square<int32_t>& terms : products) sums[place] += terms[place];
  }
}

// Tensor cores do not round. They line the terms up with the largest, cut each to the 25 bits that
// it spans, and cut the total to 24. That is sm_80's way, and later GPUs cut less, and less often.
template <size_t kCount>
void Accumulate(Square<uint32_t>& sums, const std::array<Square<float>, kCount>& products) {
  constexpr uint32_t kNotFinite = 255;
  for (int place = 0; place < kPlaces; ++place) {
    const auto fold = [&](auto total, const auto& step) {
      for (const Square<float>& terms : products) total = step(total, terms[place]);
      return step(total, FromBits<float>(sums[place]));
    };
    const uint32_t exponent = fold(1U, [](uint32_t most, float term) {
      return std::max(most, ToBits(term) >> 23 & kNotFinite);
    });
    const auto scale = FromBits<float>((kNotFinite - exponent) << 23);
    const uint32_t finite = exponent == kNotFinite ? 0 : ~0U;
    const double units = fold(0, [&](int total, float term) {
      return total + static_cast<int>(FromBits<float>(ToBits(term) & finite) * scale * 0x1p23F);
    });
    const double total =
        FromBits<double>(ToBits(units) >> 29 << 29) * 0x1p-24 * FromBits<float>(exponent << 23);
    sums[place] =
        ToBits(finite != 0 ? static_cast<float>(total) : Canonical(fold(0.F, std::plus())));
  }
}

// The sources are the tiles of A, down and then along; those of B, whose rows are B's columns; and
// for each 8 rows of C, its even columns and its odd ones.
template <typename A, typename B>
[[gnu::flatten]] void MultiplyTiles(Warp& warp, const Instruction& instruction) {
  const int down = instruction.result_count / 2;
  const int along = (instruction.source_count - instruction.result_count) / (down + 1);
  const auto source = [&](int index) -> auto& { return warp.Read(instruction.sources[index]); };
  std::array<Lanes<uint32_t>, 4> results;
  for (int even = 0; even < 2 * down; even += 2) {
    Square<uint32_t> sums;
    const auto& evens = source((down + 1) * along + even);
    const auto& odds = source((down + 1) * along + even + 1);
    for (size_t lane = 0; lane < kWarpSize; ++lane) {
      sums[2 * lane] = evens[lane];
      sums[2 * lane + 1] = odds[lane];
    }
    for (int step = 0; step < along; ++step)
      Accumulate(sums,
                 ProductsOf<A, B>(source(step * down + even / 2), source(down * along + step)));
    for (size_t lane = 0; lane < kWarpSize; ++lane) {
      results[even][lane] = sums[2 * lane];
      results[even + 1][lane] = sums[2 * lane + 1];
    }
  }
  for (int index = 0; index < 2 * down; ++index)
    warp.Write(instruction.results[index], results[index]);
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
