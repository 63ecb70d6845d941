#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "support/error.h"
#include "support/half.h"

namespace tunesmith {

enum class DType : uint8_t {
  kBool,
  kI8,
  kI16,
  kI32,
  kI64,
  kU8,
  kU16,
  kU32,
  kU64,
  // The narrow types, which support/narrow.h describes.
  kI4,
  kI2,
  kU4,
  kU2,
  kF8E4M3FN,
  kF8E4M3FNUZ,
  kF8E5M2,
  kF8E5M2FNUZ,
  kF8E8M0,
  kF4E2M1,
  // The floats.
  kF32,
  kF64,
  kF16,
  kBF16
};

int SizeOf(DType dtype);  // In memory.
bool IsFloat(DType dtype);
bool IsHalf(DType dtype);    // A 16-bit float.
bool IsSigned(DType dtype);  // A signed integer.

// A type of up to 8 bits that is only moved and converted. In memory an element is an int8 or a
// uint8. That of a narrow float is a code with no arithmetic, so IsFloat is false of it.
bool IsNarrow(DType dtype);
int BitsOf(DType dtype);  // Of an element in an ONNX file.

std::string_view Name(DType dtype);       // "float32", as NumPy spells it.
std::string_view ShortName(DType dtype);  // "f32", in keys and printed IR.
std::optional<DType> DTypeNamed(std::string_view name);
std::optional<DType> DTypeWithShortName(std::string_view name);

// DLPack's code for the kind of element: 0 signed, 1 unsigned, 2 float, 4 bfloat, 6 bool, and 10 to
// 14 for the 8-bit floats. A type of fewer bits has the code of its byte.
uint8_t DlpackCode(DType dtype);

// Calls `visit` with a zero of the C++ type that stores `dtype`.
template <typename Visitor>
decltype(auto) WithStorageType(DType dtype, Visitor&& visit) {
  switch (dtype) {
    case DType::kI4:
    case DType::kI2:
    case DType::kI8: return visit(int8_t{});
    case DType::kI16: return visit(int16_t{});
    case DType::kI32: return visit(int32_t{});
    case DType::kI64: return visit(int64_t{});
    case DType::kBool:
    case DType::kU4:
    case DType::kU2:
    case DType::kF8E4M3FN:
    case DType::kF8E4M3FNUZ:
    case DType::kF8E5M2:
    case DType::kF8E5M2FNUZ:
    case DType::kF8E8M0:
    case DType::kF4E2M1:
    case DType::kU8: return visit(uint8_t{});
    case DType::kU16: return visit(uint16_t{});
    case DType::kU32: return visit(uint32_t{});
    case DType::kU64: return visit(uint64_t{});
    case DType::kF32: return visit(float{});
    case DType::kF64: return visit(double{});
    case DType::kF16: return visit(Float16{});
    case DType::kBF16: return visit(BFloat16{});
  }
  Bug("unknown element type");
}

}  // namespace tunesmith
