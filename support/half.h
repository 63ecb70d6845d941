#pragma once

#include <bit>
#include <cstdint>
#include <type_traits>

namespace tunesmith {

// The two 16-bit floats. They only store numbers: arithmetic happens in float32. Conversion to
// them rounds to the nearest, and a half to the even neighbour.

class Float16 {
 public:
  Float16() = default;
  explicit Float16(double number) {
    const auto bits = std::bit_cast<uint32_t>(static_cast<float>(number));
    const uint32_t magnitude = bits & 0x7fffffff;
    uint32_t result = (magnitude - 0x38000000 + 0xfff + (magnitude >> 13 & 1)) >> 13;
    if (magnitude >= 0x47800000) result = magnitude > 0x7f800000 ? 0x7e00 : 0x7c00;
    // Adding a half leaves a subnormal's digits, rounded, in the low bits.
    if (magnitude < 0x38800000) {
      result = std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude) + 0.5F) - 0x3f000000;
    }
    bits_ = static_cast<uint16_t>(result | (bits >> 16 & 0x8000));
  }

  operator float() const {
    const uint32_t shifted = (bits_ & 0x7fffU) << 13;
    const uint32_t magnitude =
        shifted >= 0x0f800000 ? shifted | 0x7f800000
                              : std::bit_cast<uint32_t>(std::bit_cast<float>(shifted) * 0x1p112F);
    return std::bit_cast<float>(magnitude | (bits_ & 0x8000U) << 16);
  }

 private:
  uint16_t bits_;
};

class BFloat16 {
 public:
  BFloat16() = default;
  explicit BFloat16(double number) {
    const auto bits = std::bit_cast<uint32_t>(static_cast<float>(number));
    const bool nan = (bits & 0x7fffffff) > 0x7f800000;
    bits_ = static_cast<uint16_t>((nan ? bits | 0x400000 : bits + 0x7fff + (bits >> 16 & 1)) >> 16);
  }

  operator float() const { return std::bit_cast<float>(uint32_t{bits_} << 16); }

 private:
  uint16_t bits_;
};

// Whether T is a float of any width.
template <typename T>
constexpr bool kIsReal = !std::is_integral_v<T>;

}  // namespace tunesmith
