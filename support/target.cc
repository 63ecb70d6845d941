#include "support/target.h"

namespace tunesmith {

std::string_view Name(Isa isa) {
  constexpr std::string_view kNames[] = {"SSE4.2", "AVX2", "AVX-512", "NEON"};
  return kNames[static_cast<int>(isa)];
}

}  // namespace tunesmith
