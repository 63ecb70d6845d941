#include "compiler/expr/size.h"

#include <gtest/gtest.h>

#include "tests/harness/property.h"

namespace tunesmith {
namespace {

Expr DrawSize(const Exprs& variables, int depth) {
  if (depth == 0) return DrawFlag() ? DrawFrom(variables) : Expr(Draw(-8, 8));
  const Expr a = DrawSize(variables, depth - 1);
  const Expr b = DrawSize(variables, static_cast<int>(Draw(0, depth - 1)));
  const Op op = DrawFrom<Op>({Op::kAdd, Op::kSub, Op::kMul, Op::kDiv, Op::kRem, Op::kMin, Op::kMax,
                              Op::kLess, Op::kLessEqual, Op::kEqual});
  const Expr result = Elementwise(op, {a, b});
  return result.dtype() == DType::kBool ? Select(result, DrawSize(variables, 1), b) : result;
}

TEST(SizeTest, AlgebraKeepsValuesAndRangesHoldThem) {
  CheckProperty(1500, [] {
    const Exprs variables = {SizeVariable("m", 1), SizeVariable("n", 9), Variable("k")};
    const Expr size = DrawSize(variables, static_cast<int>(Draw(1, 4)));
    const Expr canonical = Canonical(size);
    for (int point = 0; point < 8; ++point) {
      const Bindings values = Bind(variables, {Draw(0, 1), Draw(0, 9), Draw(-9, 9)});
      const int64_t value = AsInteger(Substitute(size, values)).value();
      Check(IsInteger(Substitute(canonical, values), value),
            ToString(size) + " became " + ToString(canonical));
      Check(RangeOf(size).min <= value && value <= RangeOf(size).max,
            ToString(size) + " left its range");
    }
  });
}

TEST(SizeTest, ARemainderOfAFixedTotalAddsUpToIt) {
  const Expr n = SizeVariable("n", 100);
  EXPECT_TRUE(IsInteger(Canonical(n + Max(100 - n, 0)), 100));
  EXPECT_TRUE(SameSize(ExactQuotient(n * 12, n * 3).value(), 4));
}

TEST(SizeTest, ASumDividesItsMultiplesAndNothingElse) {
  const Expr past = SizeVariable("past", 100);
  const Expr n = SizeVariable("n", 100);
  EXPECT_TRUE(SameSize(ExactQuotient((past + n) * n * 6, (past + n) * 2).value(), n * 3));
  EXPECT_FALSE(ExactQuotient(past * 2 + n, past + n));
}

}  // namespace
}  // namespace tunesmith
