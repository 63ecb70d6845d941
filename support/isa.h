#pragma once

#include <cstdint>

namespace tunesmith {

// The instructions that generated code may use. This is the one header that the runtime shares.
enum class Isa : uint8_t { kSse4, kAvx2, kAvx512, kNeon };

}  // namespace tunesmith
