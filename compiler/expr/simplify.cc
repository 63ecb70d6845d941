#include "compiler/expr/simplify.h"

#include <cmath>

namespace tunesmith {
namespace {

bool IsConstant(const Expr& e) { return e.op() == Op::kConstant; }
bool EndsInConstant(const Expr& e, Op op) { return e.op() == op && IsConstant(e.arg(1)); }

// Constants move outwards and to the right, so that the accesses of an unrolled loop come out as
// one base plus fixed offsets.
Expr SimplifyIndex(Op op, const Expr& a, const Expr& b) {
  switch (op) {
    case Op::kAdd:
      if (IsConstant(a)) return b + a;
      if (IsInteger(b, 0)) return a;
      if (EndsInConstant(a, Op::kAdd)) {
        return IsConstant(b) ? a.arg(0) + (a.arg(1) + b) : (a.arg(0) + b) + a.arg(1);
      }
      if (EndsInConstant(b, Op::kAdd)) return (a + b.arg(0)) + b.arg(1);
      break;
    case Op::kSub:
      if (IsConstant(b)) return a + (-b);
      if (Same(a, b)) return 0;
      break;
    case Op::kMul:
      if (IsConstant(a)) return b * a;
      if (IsInteger(b, 0)) return b;
      if (IsInteger(b, 1)) return a;
      if (IsConstant(b) && EndsInConstant(a, Op::kMul)) return a.arg(0) * (a.arg(1) * b);
      if (IsConstant(b) && EndsInConstant(a, Op::kAdd)) return a.arg(0) * b + a.arg(1) * b;
      break;
    case Op::kDiv:
      if (IsInteger(b, 1) || IsInteger(a, 0)) return a;
      break;
    case Op::kRem:
      if (IsInteger(b, 1) || IsInteger(a, 0)) return 0;
      break;
    default: break;
  }
  return {};
}

Expr SimplifyLogic(Op op, const Expr& a, const Expr& b) {
  if (op != Op::kAnd && op != Op::kOr) return {};
  const int64_t neutral = op == Op::kAnd ? 1 : 0;
  if (IsConstant(a)) return IsInteger(a, neutral) ? b : a;
  if (IsConstant(b)) return IsInteger(b, neutral) ? a : b;
  return {};
}

// These agree with pow to within rounding, and cost a fraction of it.
Expr SimplifyPower(const Expr& base, double exponent) {
  if (exponent == 1) return base;
  if (exponent == 2) return base * base;
  if (exponent == 3) return base * base * base;
  if (exponent == -1) return 1 / base;
  if (exponent != 0.5 && exponent != 0.75) return {};
  // Unlike a square root, pow drops the sign of zero and of infinity.
  const Expr root = Sqrt(Select(Equal(base, -HUGE_VAL), HUGE_VAL, base + 0));
  return exponent == 0.5 ? root : root * Sqrt(root);
}

}  // namespace

Expr Simplify(Op op, const Exprs& args) {
  if (op == Op::kSelect && IsConstant(args[0])) return args[IsInteger(args[0], 1) ? 1 : 2];
  if (args.size() != 2) return {};
  if (op == Op::kPow && IsConstant(args[1])) return SimplifyPower(args[0], args[1]->value.real());
  if (args[0].type() == Type{DType::kI64}) return SimplifyIndex(op, args[0], args[1]);
  if (args[0].type() == Type{DType::kBool}) return SimplifyLogic(op, args[0], args[1]);
  return {};
}

}  // namespace tunesmith
