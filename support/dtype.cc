#include "support/dtype.h"

namespace tunesmith {
namespace {

enum Kind : uint8_t {
  kSigned = 0,
  kUnsigned = 1,
  kFloat = 2,
  kBFloat = 4,
  kBoolean = 6,
  kE4M3FN = 10,
  kE4M3FNUZ = 11,
  kE5M2 = 12,
  kE5M2FNUZ = 13,
  kE8M0 = 14,
};

struct Traits {
  std::string_view name;
  std::string_view short_name;
  int bits;
  Kind kind;
};

// In the order of DType.
constexpr Traits kTraits[] = {
    {"bool", "bool", 8, kBoolean},
    {"int8", "i8", 8, kSigned},
    {"int16", "i16", 16, kSigned},
    {"int32", "i32", 32, kSigned},
    {"int64", "i64", 64, kSigned},
    {"uint8", "u8", 8, kUnsigned},
    {"uint16", "u16", 16, kUnsigned},
    {"uint32", "u32", 32, kUnsigned},
    {"uint64", "u64", 64, kUnsigned},
    {"int4", "i4", 4, kSigned},
    {"int2", "i2", 2, kSigned},
    {"uint4", "u4", 4, kUnsigned},
    {"uint2", "u2", 2, kUnsigned},
    {"float8e4m3fn", "e4m3fn", 8, kE4M3FN},
    {"float8e4m3fnuz", "e4m3fnuz", 8, kE4M3FNUZ},
    {"float8e5m2", "e5m2", 8, kE5M2},
    {"float8e5m2fnuz", "e5m2fnuz", 8, kE5M2FNUZ},
    {"float8e8m0", "e8m0", 8, kE8M0},
    {"float4e2m1", "e2m1", 4, kUnsigned},
    {"float32", "f32", 32, kFloat},
    {"float64", "f64", 64, kFloat},
    {"float16", "f16", 16, kFloat},
    {"bfloat16", "bf16", 16, kBFloat},
};

const Traits& TraitsOf(DType dtype) { return kTraits[static_cast<int>(dtype)]; }

std::optional<DType> Find(std::string_view name, std::string_view Traits::* field) {
  for (const Traits& traits : kTraits) {
    if (traits.*field == name) return static_cast<DType>(&traits - kTraits);
  }
  return std::nullopt;
}

}  // namespace

int SizeOf(DType dtype) { return (BitsOf(dtype) + 7) / 8; }
int BitsOf(DType dtype) { return TraitsOf(dtype).bits; }
bool IsNarrow(DType dtype) { return dtype >= DType::kI4 && dtype <= DType::kF4E2M1; }
bool IsFloat(DType dtype) { return dtype >= DType::kF32; }
bool IsHalf(DType dtype) { return dtype >= DType::kF16; }
bool IsSigned(DType dtype) { return TraitsOf(dtype).kind == kSigned; }
std::string_view Name(DType dtype) { return TraitsOf(dtype).name; }
std::string_view ShortName(DType dtype) { return TraitsOf(dtype).short_name; }
uint8_t DlpackCode(DType dtype) { return TraitsOf(dtype).kind; }

std::optional<DType> DTypeNamed(std::string_view name) { return Find(name, &Traits::name); }
std::optional<DType> DTypeWithShortName(std::string_view name) {
  return Find(name, &Traits::short_name);
}

}  // namespace tunesmith
