#include "support/narrow.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace tunesmith {
namespace {

using Specials = FloatFormat::Specials;

constexpr FloatFormat kFormats[] = {
    {DType::kF8E4M3FN, 3, 7, 0x7e, 0x7f, Specials::kNan},
    {DType::kF8E4M3FNUZ, 3, 8, 0x7f, 0x80, Specials::kNanForMinus0},
    {DType::kF8E5M2, 2, 15, 0x7b, 0x7e, Specials::kInfinity},
    {DType::kF8E5M2FNUZ, 2, 16, 0x7f, 0x80, Specials::kNanForMinus0},
    {DType::kF8E8M0, 0, 127, 0xfe, 0xff, Specials::kExponentOnly},
    {DType::kF4E2M1, 1, 1, 0x7, 0x0, Specials::kNone},
};

float MagnitudeOf(const FloatFormat& format, int code) {
  if (code == format.largest + 1 && format.specials == Specials::kInfinity) return INFINITY;
  if (code > format.largest) return NAN;
  const int unit = 1 << format.fraction_bits;
  const int exponent = code / unit;
  const bool subnormal = exponent == 0 && format.specials != Specials::kExponentOnly;
  return std::ldexp(static_cast<float>(subnormal ? 2 * code : unit + code % unit),
                    exponent - format.bias - format.fraction_bits);
}

float NumberOf(const FloatFormat& format, int code) {
  if (code == format.sign() && format.specials == Specials::kNanForMinus0) return NAN;
  const float magnitude = MagnitudeOf(format, code % format.sign());
  return (code & format.sign()) != 0 ? -magnitude : magnitude;
}

// The byte for the element in the low bits of `bits`.
char ByteFor(DType dtype, int bits) {
  const int levels = 1 << BitsOf(dtype);
  const int low = bits & (levels - 1);
  return static_cast<char>(IsSigned(dtype) && low >= levels / 2 ? low - levels : low);
}

template <int kPerByte>
std::string Spread(DType dtype, std::string_view packed) {
  std::array<std::array<char, kPerByte>, 256> table{};
  for (int byte = 0; byte < 256; ++byte) {
    for (int place = 0; place < kPerByte; ++place)
      table[byte][place] = ByteFor(dtype, byte >> (place * 8 / kPerByte));
  }
  std::string bytes(packed.size() * kPerByte, '\0');
  char* next = bytes.data();
  for (const char byte : packed) {
    std::memcpy(next, table[static_cast<uint8_t>(byte)].data(), kPerByte);
    next += kPerByte;
  }
  return bytes;
}

}  // namespace

const FloatFormat* FormatOf(DType dtype) {
  const FloatFormat* format = std::ranges::find(kFormats, dtype, &FloatFormat::dtype);
  return format == std::end(kFormats) ? nullptr : format;
}

DType ByteTypeOf(DType dtype) {
  if (!IsNarrow(dtype)) return dtype;
  return IsSigned(dtype) ? DType::kI8 : DType::kU8;
}

int ByteForOne(DType dtype) {
  const FloatFormat* format = FormatOf(dtype);
  return format == nullptr ? 1 : format->bias << format->fraction_bits;
}

Tensor AsPlain(const Tensor& tensor) {
  const FloatFormat* format = FormatOf(tensor.dtype());
  if (format == nullptr) return tensor.Retyped(ByteTypeOf(tensor.dtype()));
  std::array<float, 256> numbers{};
  for (int code = 0; code < 256; ++code) numbers[code] = NumberOf(*format, code);
  Tensor wide(DType::kF32, tensor.dims());
  std::ranges::transform(tensor.bytes(), reinterpret_cast<float*>(wide.data()),
                         [&](char code) { return numbers[static_cast<uint8_t>(code)]; });
  return wide;
}

Tensor AsNarrow(const Tensor& bytes, DType dtype) {
  const int levels = 1 << BitsOf(dtype);
  const int least = IsSigned(bytes.dtype()) && IsSigned(dtype) ? -levels / 2 : 0;
  Tensor narrow(dtype, bytes.dims());
  char* next = narrow.data();
  for (const int value : bytes.ToVector<int>()) {
    if (value < least || value >= least + levels)
      Refuse("element {} is {}, which is no {}", next - narrow.data(), value, Name(dtype));
    *next++ = ByteFor(dtype, value);
  }
  return narrow;
}

int64_t PackedSize(DType dtype, const Dims& dims) {
  return (CheckedElementCount(dims) * BitsOf(dtype) + 7) / 8;
}

Tensor Unpack(DType dtype, const Dims& dims, std::string packed) {
  if (BitsOf(dtype) >= 8) return {dtype, dims, std::move(packed)};
  if (const int64_t needed = PackedSize(dtype, dims); std::ssize(packed) != needed) {
    Refuse("{} {} needs {} bytes, but there are {}", Name(dtype), ToString(dims), needed,
           packed.size());
  }
  std::string bytes = BitsOf(dtype) == 4 ? Spread<2>(dtype, packed) : Spread<4>(dtype, packed);
  bytes.resize(CheckedElementCount(dims));
  return {dtype, dims, std::move(bytes)};
}

std::string Pack(const Tensor& tensor) {
  const int bits = BitsOf(tensor.dtype());
  if (bits >= 8) return std::string(tensor.bytes());
  std::string packed(PackedSize(tensor.dtype(), tensor.dims()), '\0');
  int64_t position = 0;
  for (const char element : tensor.bytes()) {
    char& byte = packed[position / 8];
    byte = static_cast<char>(byte | (element & ((1 << bits) - 1)) << position % 8);
    position += bits;
  }
  return packed;
}

}  // namespace tunesmith
