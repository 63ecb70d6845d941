#pragma once

#include <bit>
#include <cmath>
#include <functional>

#include "tests/cuda/stand_in/ptx/builder.h"

// What the instructions on floats have in common.

namespace stand_in::ptx {

// A GPU's float32 arithmetic gives only this NaN, whatever went in.
inline float Canonical(float x) { return std::isnan(x) ? std::bit_cast<float>(0x7fffffffU) : x; }
inline double Canonical(double x) { return x; }

inline float FromBfloat16(uint16_t bits) { return std::bit_cast<float>(uint32_t{bits} << 16); }

inline float FromFloat16(uint16_t bits) {
  const uint32_t magnitude = bits & 0x7fff;
  const uint32_t rebiased = (magnitude << 13) + ((magnitude >= 0x7c00 ? 255 - 31 : 127 - 15) << 23);
  const auto subnormal = std::bit_cast<uint32_t>(static_cast<int>(magnitude) * 0x1p-24F);
  return std::bit_cast<float>((magnitude < 0x400 ? subnormal : rebiased) | (bits & 0x8000U) << 16);
}

// The steps for .ftz and .sat.
Register FlushSubnormals(Decoder& decoder, Type type, Register value);
Register ClampToUnit(Decoder& decoder, Type type, Register value);

// Takes .rn, .rz, .rm or .rp, which then holds for the steps that `emit` makes.
Register WithRounding(Decoder& decoder, const std::function<Register()>& emit);

}  // namespace stand_in::ptx
