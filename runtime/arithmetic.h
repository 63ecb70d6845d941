#pragma once

#include <cstdint>

// What the host can work out from sizes.

namespace tunesmith::runtime {

// Conditions are 0 and 1.
enum class Arithmetic : int64_t {
  kAdd,
  kSubtract,
  kMultiply,
  kDivide,
  kRemainder,
  kMinimum,
  kMaximum,
  kLess,
  kLessEqual,
  kEqual,
  kAnd,
  kOr,
  kXor,
  kSelect
};

// False on overflow.
bool Calculate(Arithmetic operation, const int64_t* operands, int64_t& result);

}  // namespace tunesmith::runtime
