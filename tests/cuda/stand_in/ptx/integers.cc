// Arithmetic on integers, bits and predicates.

#include <algorithm>
#include <limits>

#include "tests/cuda/stand_in/ptx/instructions.h"
#include "tests/cuda/stand_in/ptx/warp.h"

namespace stand_in::ptx {
namespace {

template <typename T>
constexpr uint32_t kWidth = 8 * sizeof(T);

template <typename T>
using Doubled = std::conditional_t<
    sizeof(T) == 8, std::conditional_t<std::is_signed_v<T>, __int128, unsigned __int128>,
    std::conditional_t<sizeof(T) == 4, std::conditional_t<std::is_signed_v<T>, int64_t, uint64_t>,
                       std::conditional_t<std::is_signed_v<T>, int32_t, uint32_t>>>;

template <typename Operation, typename T>
T Binary(T a, T b) {
  return Operation()(a, b);
}

template <typename Operation, typename T>
T Unary(T a) {
  return Operation()(a);
}

template <typename T>
T MultiplyAdd(T a, T b, T c) {
  return a * b + c;
}

template <typename T>
T MultiplyHigh(T a, T b) {
  return static_cast<T>(Doubled<T>{a} * b >> kWidth<T>);
}

template <typename T>
Doubled<T> MultiplyWide(T a, T b) {
  return Doubled<T>{a} * b;
}

// What a division by zero gives is not defined, so it is poison.
template <typename T>
T Divide(T a, T b) {
  if (std::is_signed_v<T> && b == static_cast<T>(-1)) return static_cast<T>(0 - ToBits(a));
  return static_cast<T>(b == 0 ? -1 : a / b);
}

template <typename T>
T Remainder(T a, T b) {
  if (std::is_signed_v<T> && b == static_cast<T>(-1)) return 0;
  return static_cast<T>(b == 0 ? -1 : a % b);
}

template <typename T>
T Min(T a, T b) {
  return a < b ? a : b;
}

template <typename T>
T Max(T a, T b) {
  return a < b ? b : a;
}

template <typename T>
T Abs(T a) {
  return Max(a, static_cast<T>(0 - ToBits(a)));
}

template <typename T>
T ShiftLeft(T a, uint32_t count) {
  return count < kWidth<T> ? a << count : 0;
}

template <typename T>
T ShiftRight(T a, uint32_t count) {
  const auto most = static_cast<T>(a >> Min(count, kWidth<T> - 1));
  return std::is_signed_v<T> || count < kWidth<T> ? most : 0;
}

template <bool kLeft, bool kClamp>
uint32_t FunnelShift(uint32_t low, uint32_t high, uint32_t count) {
  const uint64_t both = uint64_t{high} << 32 | low;
  count = kClamp ? Min(count, 32U) : count & 31;
  return kLeft ? both << count >> 32 : both >> count;
}

template <typename T>
T LowBits(uint32_t count) {
  return ShiftLeft(T{1}, count) - 1;
}

template <typename T>
T ExtractField(T a, uint32_t start, uint32_t length) {
  start &= 0xff;
  length &= 0xff;
  const auto mask = LowBits<Bits<T>>(length);
  const Bits<T> field = ToBits(ShiftRight(a, start)) & mask;
  const bool negative =
      std::is_signed_v<T> && length > 0 && (ShiftRight(a, start + length - 1) & 1);
  return static_cast<T>(negative ? field | ~mask : field);
}

template <typename T>
T InsertField(T field, T into, uint32_t start, uint32_t length) {
  const T mask = ShiftLeft(LowBits<T>(length & 0xff), start & 0xff);
  return (into & ~mask) | (ShiftLeft(field, start & 0xff) & mask);
}

uint32_t Permute(uint32_t low, uint32_t high, uint32_t selectors) {
  uint32_t result = 0;
  for (int place = 0; place < 4; ++place) {
    const uint32_t selector = selectors >> 4 * place;
    const uint32_t byte = ((selector & 4) != 0 ? high : low) >> 8 * (selector & 3) & 0xff;
    result |= ((selector & 8) != 0 ? (byte >> 7) * 0xff : byte) << 8 * place;
  }
  return result;
}

uint32_t LookUpBits(uint32_t a, uint32_t b, uint32_t c, uint32_t table) {
  uint32_t result = 0;
  for (int row = 0; row < 8; ++row) {
    const auto as_in_row = [&](uint32_t bits, int bit) { return (row & bit) != 0 ? bits : ~bits; };
    result |= as_in_row(a, 4) & as_in_row(b, 2) & as_in_row(c, 1) & (0 - (table >> row & 1));
  }
  return result;
}

template <typename T>
uint32_t CountOnes(T a) {
  return std::popcount(a);
}

template <typename T>
uint32_t CountLeadingZeros(T a) {
  return std::countl_zero(a);
}

template <typename A, typename B>
uint32_t DotOfBytes(uint32_t a, uint32_t b, uint32_t sum) {
  for (int shift = 0; shift < 32; shift += 8)
    sum += static_cast<A>(a >> shift) * static_cast<B>(b >> shift);
  return sum;
}

// With two of b's bytes, which start at `first_bit`.
template <typename A, typename B>
uint32_t DotOfHalves(uint32_t a, uint32_t b, uint32_t sum, uint32_t first_bit) {
  using Half = std::conditional_t<std::is_signed_v<A>, int16_t, uint16_t>;
  for (int index = 0; index < 2; ++index)
    sum += static_cast<Half>(a >> 16 * index) * static_cast<B>(b >> (first_bit + 8 * index));
  return sum;
}

// The low bits of these results depend on neither the sign nor the higher bits of the operands.
template <typename Operation>
Handler BinaryFor(Type type) {
  return ForWidth(type, []<typename T>(T) { return EachLane<Binary<Operation, T>>; });
}

template <typename Operation>
Handler UnaryFor(Type type) {
  return ForWidth(type, []<typename T>(T) { return EachLane<Unary<Operation, T>>; });
}

#define FOR_WIDTH(function) \
  [](Type of) { return ForWidth(of, []<typename T>(T) { return EachLane<function<T>>; }); }
#define FOR_INTEGER(function) \
  [](Type of) { return ForInteger(of, []<typename T>(T) { return EachLane<function<T>>; }); }

// An instruction that has no modifier but its type.
struct Plain {
  std::string_view opcode;
  // Of the result and the sources: T for the instruction's, and W for a 32-bit word.
  std::string_view types;
  Handler (*handler)(Type);
};

const Plain kPlain[] = {
    {"add", "TTT", BinaryFor<std::plus<>>},
    {"sub", "TTT", BinaryFor<std::minus<>>},
    {"and", "TTT", BinaryFor<std::bit_and<>>},
    {"or", "TTT", BinaryFor<std::bit_or<>>},
    {"xor", "TTT", BinaryFor<std::bit_xor<>>},
    {"neg", "TT", UnaryFor<std::negate<>>},
    {"not", "TT", UnaryFor<std::bit_not<>>},
    {"div", "TTT", FOR_INTEGER(Divide)},
    {"rem", "TTT", FOR_INTEGER(Remainder)},
    {"min", "TTT", FOR_INTEGER(Min)},
    {"max", "TTT", FOR_INTEGER(Max)},
    {"abs", "TT", FOR_INTEGER(Abs)},
    {"shl", "TTW", FOR_WIDTH(ShiftLeft)},
    {"shr", "TTW", FOR_INTEGER(ShiftRight)},
    {"bfe", "TTWW", FOR_INTEGER(ExtractField)},
    {"bfi", "TTTWW", FOR_WIDTH(InsertField)},
    {"popc", "WT", FOR_WIDTH(CountOnes)},
    {"clz", "WT", FOR_WIDTH(CountLeadingZeros)},
    {"prmt", "WWWW", [](Type) -> Handler { return EachLane<Permute>; }},
    {"lop3", "WWWWW", [](Type) -> Handler { return EachLane<LookUpBits>; }},
};

void DecodePlain(Decoder& decoder, const Plain& plain) {
  const Type type = decoder.TakeType();
  const auto type_at = [&](size_t index) { return plain.types[index] == 'T' ? type : kB32; };
  Decoder::Expect(decoder.operand_count() == plain.types.size());
  std::vector<Register> sources;
  for (size_t index = 1; index < plain.types.size(); ++index)
    sources.push_back(decoder.Read(index, type_at(index)));
  decoder.Assign(type_at(0), decoder.Apply(plain.handler(type), type_at(0), sources));
}

Handler Multiplier(std::string_view part, Type type) {
  if (part == "lo") return BinaryFor<std::multiplies<>>(type);
  if (part == "hi") return FOR_INTEGER(MultiplyHigh)(type);
  Decoder::Expect(part == "wide" && !type.wide());
  return ForInteger(type, []<typename T>(T) -> Handler {
    if constexpr (sizeof(T) < 8) return EachLane<MultiplyWide<T>>;
    return nullptr;
  });
}

void DecodeProduct(Decoder& decoder, bool adds) {
  const std::string_view part = decoder.TakeOneOf({"lo", "hi", "wide"});
  const Type type = decoder.TakeType();
  if (adds && part == "lo") {
    return decoder.Assign(
        type, decoder.Apply(FOR_WIDTH(MultiplyAdd)(type), type, decoder.ReadSources(type, 3)));
  }
  const Type result = part == "wide" && type.bits == 32 ? kB64 : type;
  Register value =
      decoder.Apply(Multiplier(part, type), result, {decoder.Read(1, type), decoder.Read(2, type)});
  if (adds)
    value = decoder.Apply(BinaryFor<std::plus<>>(result), result, {value, decoder.Read(3, result)});
  decoder.Assign(result, value);
}

Handler TakeFunnelShift(Decoder& decoder) {
  const bool left = decoder.TakeOneOf({"l", "r"}) == "l";
  const bool clamp = decoder.TakeOneOf({"clamp", "wrap"}) == "clamp";
  decoder.Take("b32");
  if (left) return clamp ? EachLane<FunnelShift<true, true>> : EachLane<FunnelShift<true, false>>;
  return clamp ? EachLane<FunnelShift<false, true>> : EachLane<FunnelShift<false, false>>;
}

void DecodeDot(Decoder& decoder, bool has_halves) {
  const bool a_is_signed = decoder.TakeType().kind == Type::kSigned;
  const bool b_is_signed = decoder.TakeType().kind == Type::kSigned;
  std::vector<Register> sources = decoder.ReadSources(kB32, 3);
  if (has_halves)
    sources.push_back(decoder.Constant(decoder.TakeOneOf({"lo", "hi"}) == "hi" ? 16 : 0));
  const auto with = [&]<typename A>(A) {
    if (has_halves)
      return b_is_signed ? EachLane<DotOfHalves<A, int8_t>> : EachLane<DotOfHalves<A, uint8_t>>;
    return b_is_signed ? EachLane<DotOfBytes<A, int8_t>> : EachLane<DotOfBytes<A, uint8_t>>;
  };
  decoder.Assign(kB32,
                 decoder.Apply(a_is_signed ? with(int8_t()) : with(uint8_t()), kB32, sources));
}

}  // namespace

bool DecodeInteger(Decoder& decoder) {
  const std::string_view opcode = decoder.opcode();
  if (const Plain* plain = std::ranges::find(kPlain, opcode, &Plain::opcode);
      plain != std::end(kPlain)) {
    DecodePlain(decoder, *plain);
  } else if (opcode == "mul" || opcode == "mad") {
    DecodeProduct(decoder, opcode == "mad");
  } else if (opcode == "dp2a" || opcode == "dp4a") {
    DecodeDot(decoder, opcode == "dp2a");
  } else if (opcode == "shf") {
    decoder.Assign(kB32,
                   decoder.Apply(TakeFunnelShift(decoder), kB32, decoder.ReadSources(kB32, 3)));
  } else {
    return false;
  }
  return true;
}

}  // namespace stand_in::ptx
