#pragma once

#include <cstdint>
#include <string>

#include "support/tensor.h"

// The narrow element types. Each element has a byte to itself, which holds an integer's value or a
// float's code. Only files pack several into a byte.
namespace tunesmith {

// How a narrow float's code is made up: a sign, an exponent and a fraction, from high bits to low.
struct FloatFormat {
  enum class Specials : uint8_t {
    kNone,
    kNan,           // Past the largest number.
    kInfinity,      // Next to the largest number, with NaN past that.
    kNanForMinus0,  // There is one zero.
    kExponentOnly,  // No sign, no zero, and NaN past the largest number.
  };

  DType dtype;
  int fraction_bits;
  int bias;
  int largest;  // The code of the largest finite number.
  int nan;      // The code that a positive NaN converts to.
  Specials specials;

  int sign() const {
    return specials == Specials::kExponentOnly ? 0x100 : 1 << (BitsOf(dtype) - 1);
  }
};

// Null for any type but a narrow float.
const FloatFormat* FormatOf(DType dtype);

inline bool IsByte(DType dtype) { return dtype == DType::kU8 || dtype == DType::kI8; }

// The int8 or uint8 that holds a narrow type. Any other type stays as it is.
DType ByteTypeOf(DType dtype);

// The byte that stands for the number 1 in a narrow type.
int ByteForOne(DType dtype);

// A tensor of narrow floats as float32, and one of narrow integers as int8 or uint8. Any other
// stays as it is. Only the floats are copied.
Tensor AsPlain(const Tensor& tensor);

// The int8 or uint8 tensor `bytes` as a narrow type. Refuses an element that does not fit. A signed
// integer may be given by its value in an int8, or by its bits in a uint8.
Tensor AsNarrow(const Tensor& bytes, DType dtype);

// Elements of any type as ONNX's files hold them: the first of several in a byte has its low bits.
int64_t PackedSize(DType dtype, const Dims& dims);
Tensor Unpack(DType dtype, const Dims& dims, std::string packed);
std::string Pack(const Tensor& tensor);

}  // namespace tunesmith
