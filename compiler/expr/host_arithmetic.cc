#include "compiler/expr/host_arithmetic.h"

#include "support/error.h"

namespace tunesmith {

using runtime::Arithmetic;

Arithmetic HostArithmeticFor(Op op) {
  switch (op) {
    case Op::kAdd: return Arithmetic::kAdd;
    case Op::kSub: return Arithmetic::kSubtract;
    case Op::kMul: return Arithmetic::kMultiply;
    case Op::kDiv: return Arithmetic::kDivide;
    case Op::kMin: return Arithmetic::kMinimum;
    case Op::kMax: return Arithmetic::kMaximum;
    case Op::kRem: return Arithmetic::kRemainder;
    case Op::kLess: return Arithmetic::kLess;
    case Op::kLessEqual: return Arithmetic::kLessEqual;
    case Op::kEqual: return Arithmetic::kEqual;
    case Op::kAnd: return Arithmetic::kAnd;
    case Op::kOr: return Arithmetic::kOr;
    case Op::kXor: return Arithmetic::kXor;
    case Op::kSelect: return Arithmetic::kSelect;
    default: Bug("a size uses an operation that plans lack");
  }
}

}  // namespace tunesmith
