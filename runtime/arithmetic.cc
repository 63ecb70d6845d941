#include "runtime/arithmetic.h"

#include <algorithm>

namespace tunesmith::runtime {

bool Calculate(Arithmetic operation, const int64_t* operands, int64_t& result) {
  const int64_t a = operands[0];
  const int64_t b = operands[1];
  switch (operation) {
    case Arithmetic::kAdd: return !__builtin_add_overflow(a, b, &result);
    case Arithmetic::kSubtract: return !__builtin_sub_overflow(a, b, &result);
    case Arithmetic::kMultiply: return !__builtin_mul_overflow(a, b, &result);
    case Arithmetic::kDivide:
      if (b == -1) return !__builtin_sub_overflow(0, a, &result);
      result = b == 0 ? 0 : a / b;
      break;
    case Arithmetic::kRemainder: result = b == 0 || b == -1 ? 0 : a % b; break;
    case Arithmetic::kMinimum: result = std::min(a, b); break;
    case Arithmetic::kMaximum: result = std::max(a, b); break;
    case Arithmetic::kLess: result = a < b; break;
    case Arithmetic::kLessEqual: result = a <= b; break;
    case Arithmetic::kEqual: result = a == b; break;
    case Arithmetic::kAnd: result = a & b; break;
    case Arithmetic::kOr: result = a | b; break;
    case Arithmetic::kXor: result = a ^ b; break;
    case Arithmetic::kSelect: result = a != 0 ? b : operands[2]; break;
  }
  return true;
}

}  // namespace tunesmith::runtime
