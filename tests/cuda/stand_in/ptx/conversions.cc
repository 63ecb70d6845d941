// cvt. Integers go by way of 64 bits and floats by way of float64, so each is rounded only once.

#include <algorithm>
#include <limits>

#include "tests/cuda/stand_in/ptx/instructions.h"
#include "tests/cuda/stand_in/ptx/rounding.h"
#include "tests/cuda/stand_in/ptx/warp.h"

namespace stand_in::ptx {
namespace {

template <typename To, typename From>
To SaturateInteger(From value) {
  using Limits = std::numeric_limits<To>;
  return static_cast<To>(std::clamp<__int128>(value, Limits::min(), Limits::max()));
}

// NaN gives zero, but for 64 bits or from float64, where it gives the highest bit alone.
template <typename To>
To SaturateFloat(double value, uint32_t from_bits) {
  using Limits = std::numeric_limits<To>;
  if (std::isnan(value))
    return static_cast<To>(sizeof(To) == 8 || from_bits == 64 ? 1ULL << (8 * sizeof(To) - 1) : 0);
  if (value >= static_cast<double>(Limits::max())) return Limits::max();
  return value <= static_cast<double>(Limits::min()) ? Limits::min() : static_cast<To>(value);
}

double Nearest(double x) { return std::nearbyint(x); }
double Truncated(double x) { return std::trunc(x); }
double Floor(double x) { return std::floor(x); }
double Ceiling(double x) { return std::ceil(x); }

float ToFloat32(double x) { return Canonical(static_cast<float>(x)); }

template <float (*kWiden)(uint16_t)>
double FromHalf(uint16_t bits) {
  return kWiden(bits);
}

// Adding a number whose last place is the result's makes the host round, in its current mode. So
// does overflowing a double, which tells whether that mode goes to infinity.
template <int kFractionBits>
uint16_t ToHalf(double x) {
  constexpr int64_t kBias = (1 << (14 - kFractionBits)) - 1;
  constexpr int64_t kInfinity = (2 * kBias + 1) << kFractionBits;
  if (std::isnan(x)) return 0x7fff;
  const int64_t exponent =
      std::clamp(static_cast<int64_t>(ToBits(x) >> 52 & 0x7ff) - 1023, 1 - kBias, kBias + 1);
  const auto shifter = FromBits<double>((exponent + 1023 + 52 - kFractionBits) << 52);
  const uint64_t units = ToBits(std::abs(x + std::copysign(shifter, x))) - ToBits(shifter);
  uint64_t magnitude = ((exponent + kBias - 1) << kFractionBits) + units;
  if (magnitude >= kInfinity)
    magnitude = std::isinf(x * std::numeric_limits<double>::max()) ? kInfinity : kInfinity - 1;
  return (std::signbit(x) ? 0x8000 : 0) | magnitude;
}

uint32_t Pair(uint16_t high, uint16_t low) { return uint32_t{high} << 16 | low; }

// To nearest, with ties away from zero.
uint32_t ToTf32(float x) { return (std::isnan(x) ? 0x7fffffff : ToBits(x) + 0x1000) & ~0x1fffU; }

// To 64 bits, extended as its own type is.
Register ReadInteger(Decoder& decoder, Type from) {
  const Register value = decoder.Read(1, from);
  if (from.wide()) return value;
  return decoder.Apply(
      ForIntegerOrByte(from, []<typename T>(T) { return EachLane<Cast<int64_t, T>>; }), kB64,
      {value});
}

Register IntegerToInteger(Decoder& decoder, Type to, Type from) {
  const Register value = ReadInteger(decoder, from);
  const bool saturates = decoder.Take("sat");
  if (to.wide() && !saturates) return value;
  const Handler handler = ForIntegerOrByte(to, [&]<typename T>(T) -> Handler {
    if (!saturates) return EachLane<Cast<T, uint64_t>>;
    return from.kind == Type::kSigned ? EachLane<SaturateInteger<T, int64_t>>
                                      : EachLane<SaturateInteger<T, uint64_t>>;
  });
  return decoder.Apply(handler, to, {value});
}

Register FromFloat64(Decoder& decoder, Type to, Register value) {
  if (to == kF64) return value;
  if (to == kF32) return decoder.Apply(EachLane<ToFloat32>, to, {value});
  const bool is_bfloat = to.name.starts_with("bf16");
  Decoder::Expect(is_bfloat || to.name.starts_with("f16"));
  if (is_bfloat) decoder.NeedsTarget(80);
  return decoder.Apply(is_bfloat ? EachLane<ToHalf<7>> : EachLane<ToHalf<10>>, to, {value});
}

Register IntegerToFloat(Decoder& decoder, Type to, Type from) {
  Decoder::Expect(to == kF32 || to == kF64 || !from.wide());
  const Type first = to == kF32 ? kF32 : kF64;
  const Handler handler = ForIntegerOrByte(from, [&]<typename T>(T) {
    return first == kF32 ? EachLane<Cast<float, T>> : EachLane<Cast<double, T>>;
  });
  return WithRounding(decoder, [&] {
    const Register value = decoder.Apply(handler, first, {decoder.Read(1, from)});
    return to == first ? value : FromFloat64(decoder, to, value);
  });
}

Register ReadFloat(Decoder& decoder, size_t index, Type from, bool flushes) {
  Register value = decoder.Read(index, from);
  if (from == kF64) return value;
  if (from == kF32) {
    if (flushes) value = FlushSubnormals(decoder, from, value);
    return decoder.Apply(EachLane<Cast<double, float>>, kF64, {value});
  }
  Decoder::Expect(from.bits == 16);
  if (from.name == "f16") return decoder.Apply(EachLane<FromHalf<FromFloat16>>, kF64, {value});
  decoder.NeedsTarget(80);
  return decoder.Apply(EachLane<FromHalf<FromBfloat16>>, kF64, {value});
}

Register RoundToWhole(Decoder& decoder, Register value) {
  const std::pair<std::string_view, Handler> modes[] = {{"rni", EachLane<Nearest>},
                                                        {"rzi", EachLane<Truncated>},
                                                        {"rmi", EachLane<Floor>},
                                                        {"rpi", EachLane<Ceiling>}};
  for (const auto& [name, handler] : modes) {
    if (decoder.Take(name)) return decoder.Apply(handler, kF64, {value});
  }
  return value;
}

Register FloatToAny(Decoder& decoder, Type to, Type from) {
  if (to.name == "tf32") {
    decoder.NeedsTarget(80);
    Decoder::Expect(from == kF32 && decoder.Take("rna"));
    return decoder.Apply(EachLane<ToTf32>, to, {decoder.Read(1, from)});
  }
  const bool flushes = decoder.Take("ftz");
  const bool saturates = decoder.Take("sat");
  Register value = RoundToWhole(decoder, ReadFloat(decoder, 1, from, flushes));
  if (to.kind != Type::kFloat) {
    return decoder.Apply(
        ForIntegerOrByte(to, []<typename T>(T) { return EachLane<SaturateFloat<T>>; }), to,
        {value, decoder.Constant(from.bits)});
  }
  if (saturates) value = ClampToUnit(decoder, kF64, value);
  value = WithRounding(decoder, [&] {
    const Register first = FromFloat64(decoder, to, value);
    if (!to.name.ends_with("x2")) return first;
    decoder.NeedsTarget(80);
    const Register second = FromFloat64(decoder, to, ReadFloat(decoder, 2, from, flushes));
    return decoder.Apply(EachLane<Pair>, to, {first, second});
  });
  return flushes && to == kF32 ? FlushSubnormals(decoder, to, value) : value;
}

}  // namespace

bool DecodeConversion(Decoder& decoder) {
  if (decoder.opcode() != "cvt") return false;
  const Type to = decoder.TakeType();
  const Type from = decoder.TakeType();
  const auto convert = from.kind == Type::kFloat ? FloatToAny
                       : to.kind == Type::kFloat ? IntegerToFloat
                                                 : IntegerToInteger;
  decoder.Assign(to, convert(decoder, to, from));
  return true;
}

}  // namespace stand_in::ptx
