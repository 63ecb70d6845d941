#pragma once

#include <cstdint>

namespace tunesmith {

// The instructions that generated code may use. This is the one header that the runtime shares.
enum class Isa : uint8_t { kSse4, kAvx2, kAvx512, kNeon };

// Instructions that some processors of an instruction set have, and others lack.
enum CpuFeature : uint32_t {
  kHalfConversion = 1 << 0,  // Between float16 and float32: F16C.
  kByteDots = 1 << 1,        // Of unsigned and signed bytes: AVX-512 VNNI, AVX-VNNI or Arm's I8MM.
  kSignedByteDots = 1 << 2,  // Arm's dot product.
  kBfloat16Dots = 1 << 3,    // AVX-512 BF16, or Arm's.
};
using CpuFeatures = uint32_t;  // A set of them.

constexpr CpuFeature kCpuFeatures[] = {kHalfConversion, kByteDots, kSignedByteDots, kBfloat16Dots};

}  // namespace tunesmith
