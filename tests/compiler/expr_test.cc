#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "compiler/sketches/space.h"
#include "compiler/workload/evaluate.h"
#include "tests/harness/execute.h"
#include "tests/harness/property.h"

namespace tunesmith {
namespace {

// An index expression as the builders simplify it, beside its plainly computed value.
std::pair<Expr, int64_t> DrawIndex(const Bindings& point, int depth) {
  if (depth == 0 || Draw(0, 4) == 0) {
    const auto [variable, value] = DrawFrom(point);
    const int64_t constant = Draw(-2, 3);
    return DrawFlag() ? std::pair(variable, *AsInteger(value))
                      : std::pair(Expr(constant), constant);
  }
  const auto [a, x] = DrawIndex(point, depth - 1);
  const auto [b, y] = DrawIndex(point, depth - 1);
  switch (Draw(0, 6)) {
    case 0: return {a - b, x - y};
    case 1: return {a * b, x * y};
    case 2: return {a / b, y == 0 ? 0 : x / y};
    case 3: return {a % b, y == 0 ? 0 : x % y};
    case 4:
      return {Select(Or(Less(a, b), And(Equal(a, 1), Less(0, b))), a, b),
              x < y || (x == 1 && 0 < y) ? x : y};
    default: return {a + b, x + y};
  }
}

TEST(ExprTest, SimplifyingKeepsTheValue) {
  CheckProperty(3000, [] {
    const Bindings point = {{Variable("i"), Draw(-9, 9)}, {Variable("j"), Draw(-9, 9)}};
    const auto [e, value] = DrawIndex(point, 4);
    Check(IsInteger(Substitute(e, point), value), ToString(e));
  });
}

TEST(ExprTest, AStrideIsTheStepBetweenNeighbours) {
  CheckProperty(2000, [] {
    const Expr i = Variable("i");
    const Bindings point = {{i, Draw(-9, 9)}, {Variable("j"), Draw(-9, 9)}};
    const auto [e, value] = DrawIndex(point, 3);
    if (const std::optional<Expr> stride = StrideOf(e, i)) {
      Check(IsInteger(Substitute(Substitute(e, {{i, i + 1}}) - *stride, point), value),
            ToString(e));
    }
  });
}

// Applies `formula` to each of `xs` and `ys`, in generated code and in the interpreter.
std::pair<std::vector<double>, std::vector<double>> Both(
    DType dtype, const std::vector<double>& xs, const std::vector<double>& ys,
    const std::function<Expr(const Expr&, const Expr&)>& formula) {
  const Shape shape = {xs.size()};
  Workload workload{.stages = {Map(shape, [&](const Exprs& at) {
                      return formula(Read(1, dtype, at), Read(2, dtype, at));
                    })}};
  const Operand input{Operand::Role::kInput, dtype, shape, {1}};
  workload.operands = {
      {Operand::Role::kOutput, workload.stages[0].value.dtype(), shape, {1}}, input, input};
  const std::vector<Tensor> inputs = {Tensor::Of(dtype, {std::ssize(xs)}, xs),
                                      Tensor::Of(dtype, {std::ssize(ys)}, ys)};
  const Target target = HostWithLanes(8, 1);
  const ScheduleSpace space(workload, target);
  return {Execute(workload, space.Lower(space.fallback()), target, inputs).ToVector<double>(),
          Evaluate(workload, inputs).ToVector<double>()};
}

void ExpectLikeLibm(const char* name, const std::function<Expr(const Expr&, const Expr&)>& formula,
                    const std::vector<double>& ys = {0}) {
  std::vector<double> values = {0,    -0.0, 1,     -1,   HUGE_VAL, -HUGE_VAL, std::nan(""),
                                88.7, -103, 709.7, -744, 1e-42,    3e38};
  for (double x = 1e-12; x < 1e4; x *= 1.07) values.insert(values.end(), {x, -x});
  std::vector<double> firsts;
  std::vector<double> seconds;
  for (const double y : ys) {
    firsts.insert(firsts.end(), values.begin(), values.end());
    seconds.resize(firsts.size(), y);
  }
  for (const DType dtype : {DType::kF32, DType::kF64}) {
    const auto [actual, expected] = Both(dtype, firsts, seconds, formula);
    for (size_t i = 0; i < actual.size(); ++i) {
      if (actual[i] == expected[i] || (std::isnan(actual[i]) && std::isnan(expected[i]))) continue;
      const double allowed = dtype == DType::kF32 ? 1e-6 * std::abs(expected[i]) + 3e-45
                                                  : 1e-12 * std::abs(expected[i]) + 1e-323;
      ASSERT_NEAR(actual[i], expected[i], allowed)
          << name << " of " << firsts[i] << ", " << seconds[i] << " in " << Name(dtype);
    }
  }
}

TEST(MathTest, GeneratedFunctionsAgreeWithLibm) {
  ExpectLikeLibm("exp", [](const Expr& x, const Expr&) { return Exp(x); });
  ExpectLikeLibm("log", [](const Expr& x, const Expr&) { return Log(x); });
  ExpectLikeLibm("tanh", [](const Expr& x, const Expr&) { return Tanh(x); });
  ExpectLikeLibm("erf", [](const Expr& x, const Expr&) { return Erf(x); });
  ExpectLikeLibm("pow", Pow, {0, 1, 2, 3, -1, -2, 0.3, -1.7, 20});
}

// Models divide by 1 - tanh^2, and multiply huge numbers by a gate that is shut.
TEST(MathTest, SaturatingFunctionsReachTheirLimitsAndNeverPassThem) {
  std::vector<double> xs = {-HUGE_VAL, -1e30, -200, 200, 1e30, HUGE_VAL};
  for (int step = -20000; step <= 20000; ++step) xs.push_back(step * 0.002);
  const std::pair<Expr (*)(const Expr&), double> functions[] = {
      {Tanh, -1}, {Erf, -1}, {[](const Expr& x) { return 1 / (1 + Exp(-x)); }, 0}};
  for (const auto& [function, least] : functions) {
    const auto [actual, expected] = Both(
        DType::kF32, xs, xs, [call = function](const Expr& x, const Expr&) { return call(x); });
    EXPECT_EQ(std::vector(actual.begin(), actual.begin() + 6),
              (std::vector<double>{least, least, least, 1, 1, 1}));
    EXPECT_EQ(std::ranges::min(actual), least);
    EXPECT_EQ(std::ranges::max(actual), 1);
    for (size_t i = 0; i < xs.size(); ++i)
      ASSERT_NEAR(actual[i], expected[i], 5e-7 * std::abs(expected[i])) << xs[i];
  }
}

TEST(MathTest, IntegerDivisionNeverTraps) {
  const std::vector<double> dividends = {7, -7, 7, INT32_MIN, 0};
  const std::vector<double> divisors = {2, 2, 0, -1, 0};
  const auto [compiled, interpreted] =
      Both(DType::kI32, dividends, divisors, [](const Expr& a, const Expr& b) { return a / b; });
  EXPECT_EQ(compiled, (std::vector<double>{3, -3, 0, INT32_MIN, 0}));
  EXPECT_EQ(interpreted, compiled);
}

TEST(MathTest, FoldedAndCompiledCastsAgreeOutOfRange) {
  const std::vector<double> xs = {-1.9, 1.9, 300, -300, 1e30, -1e30, std::nan("")};
  for (const DType to : {DType::kBool, DType::kU8, DType::kI32, DType::kI64, DType::kU64}) {
    const auto [compiled, interpreted] =
        Both(DType::kF32, xs, xs, [&](const Expr& x, const Expr&) { return Cast(to, x); });
    EXPECT_EQ(compiled, interpreted) << Name(to);
  }
}

}  // namespace
}  // namespace tunesmith
