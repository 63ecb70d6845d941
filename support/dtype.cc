#include "support/dtype.h"

namespace tunesmith {
namespace {

enum Kind : uint8_t { kSigned = 0, kUnsigned = 1, kFloat = 2, kBFloat = 4, kBoolean = 6 };

struct Traits {
  std::string_view name;
  std::string_view short_name;
  int size;
  Kind kind;
};

// In the order of DType.
constexpr Traits kTraits[] = {
    {"bool", "bool", 1, kBoolean},    {"int8", "i8", 1, kSigned},
    {"int16", "i16", 2, kSigned},     {"int32", "i32", 4, kSigned},
    {"int64", "i64", 8, kSigned},     {"uint8", "u8", 1, kUnsigned},
    {"uint16", "u16", 2, kUnsigned},  {"uint32", "u32", 4, kUnsigned},
    {"uint64", "u64", 8, kUnsigned},  {"float32", "f32", 4, kFloat},
    {"float64", "f64", 8, kFloat},    {"float16", "f16", 2, kFloat},
    {"bfloat16", "bf16", 2, kBFloat},
};

const Traits& TraitsOf(DType dtype) { return kTraits[static_cast<int>(dtype)]; }

std::optional<DType> Find(std::string_view name, std::string_view Traits::* field) {
  for (const Traits& traits : kTraits) {
    if (traits.*field == name) return static_cast<DType>(&traits - kTraits);
  }
  return std::nullopt;
}

}  // namespace

int SizeOf(DType dtype) { return TraitsOf(dtype).size; }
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
