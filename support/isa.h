#pragma once

#include <cstdint>

namespace tunesmith {

// The instructions that generated code may use. This is the one header that the runtime shares.
enum class Isa : uint8_t { kSse4, kAvx2, kAvx512, kNeon };

// Instructions that some processors of an instruction set have, and others lack.
enum CpuFeature : uint32_t {
  kHalfConversion = 1 << 0,  // Between float16 and float32: F16C.
};
using CpuFeatures = uint32_t;  // A set of them.

constexpr CpuFeature kCpuFeatures[] = {kHalfConversion};

}  // namespace tunesmith
