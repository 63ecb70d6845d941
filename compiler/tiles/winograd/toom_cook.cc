#include "compiler/tiles/winograd/toom_cook.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace tunesmith {
namespace {

using Row = std::vector<double>;

// Beside infinity. Among multiples of 1/8, these give about the least ErrorGrowth: for F(4, 3),
// half that of the textbook's 1 and 2.
Row FinitePoints(int points) {
  const Row positive[] = {{1},
                          {0.375, 1.25},
                          {0.75, 1.375},
                          {0.25, 0.875, 1.75},
                          {0.5, 1, 2},
                          {0.25, 0.75, 1.125, 1.875},
                          {0.375, 0.875, 1.25, 2.25}};
  Row finite;
  if (points == 1) return finite;
  for (const double point : positive[points - 4]) finite.insert(finite.end(), {point, -point});
  if (points % 2 == 0) finite.push_back(0);
  return finite;
}

// The `size` coefficients of the polynomial with these roots, the constant first.
Row WithRoots(const Row& roots, int size) {
  Row coefficients(size);
  coefficients[0] = 1;
  for (const double root : roots) {
    for (int power = size - 1; power >= 0; --power)
      coefficients[power] = (power > 0 ? coefficients[power - 1] : 0) - root * coefficients[power];
  }
  return coefficients;
}

ToomCook::Matrix IdentityMatrix(int size) {
  ToomCook::Matrix matrix(size, Row(size));
  for (int index = 0; index < size; ++index) matrix[index][index] = 1;
  return matrix;
}

// `row` in every second of `size` places, from `phase` on.
Row Spread(const Row& row, int phase, int size) {
  Row spread(size);
  for (size_t index = 0; index < row.size(); ++index) spread[2 * index + phase] = row[index];
  return spread;
}

double SumOfSquares(const Row& row) {
  return std::inner_product(row.begin(), row.end(), row.begin(), 0.0);
}

// A sum of multiples, with one factor left for the caller to fold into its next operation.
struct Scaled {
  Expr sum;
  double factor = 0;
};

Scaled Combination(const Row& factors, const Exprs& values) {
  const auto lead = std::ranges::min_element(factors, {}, [](double f) {
    return f == 0 ? HUGE_VAL : std::abs(std::log(std::abs(f))) + (f < 0 ? 1e-9 : 0);
  });
  Scaled result{values[lead - factors.begin()], *lead};
  for (size_t i = 0; i < factors.size(); ++i) {
    if (factors[i] != 0 && &factors[i] != &*lead)
      result.sum = Fma(values[i], factors[i] / *lead, result.sum);
  }
  return result;
}

Expr Whole(const Scaled& x) { return x.factor == 1 ? x.sum : x.sum * x.factor; }

bool DifferInSignsAlone(const Row& a, const Row& b) {
  return std::ranges::equal(a, b, [](double x, double y) { return std::abs(x) == std::abs(y); });
}

// Replaces each pair of values whose columns differ in signs alone with its sum and its difference.
void PairColumns(LoopBuilder& loops, ToomCook::Matrix& matrix, Exprs& values) {
  for (size_t i = 0; i + 1 < values.size(); i += 2) {
    if (!std::ranges::all_of(
            matrix, [&](const Row& row) { return std::abs(row[i]) == std::abs(row[i + 1]); }))
      continue;
    const Expr first = values[i];
    values[i] = loops.Let("plus", first + values[i + 1]);
    values[i + 1] = loops.Let("minus", first - values[i + 1]);
    for (Row& row : matrix)
      std::tie(row[i], row[i + 1]) =
          std::pair((row[i] + row[i + 1]) / 2, (row[i] - row[i + 1]) / 2);
  }
}

}  // namespace

ToomCook::ToomCook(int outputs, int taps) : output(outputs, Row(outputs + taps - 1)) {
  const int size = outputs + taps - 1;
  const Row finite = FinitePoints(size);
  for (int index = 0; index < finite.size(); ++index) {
    Row others = finite;
    others.erase(others.begin() + index);
    input.push_back(WithRoots(others, size));
    double divisor = 1;
    for (const double other : others) divisor *= finite[index] - other;
    filter.emplace_back();
    for (int tap = 0; tap < taps; ++tap)
      filter.back().push_back(std::pow(finite[index], tap) / divisor);
    for (int position = 0; position < outputs; ++position)
      output[position][index] = std::pow(finite[index], position);
  }
  input.push_back(WithRoots(finite, size));
  filter.emplace_back(taps).back() = 1;
  output.back().back() = 1;
}

std::optional<ToomCook> ToomCook::For(int outputs, int taps, int stride) {
  const auto exists = [&](int count) { return count == 1 || outputs + count - 1 >= 4; };
  const int inputs = (outputs - 1) * stride + taps;
  if (taps == 1) return outputs == 1 ? std::optional(ToomCook(1, 1)) : std::nullopt;
  if (outputs < 2 || inputs >= kMaxPoints + stride || taps <= stride) return std::nullopt;
  if (stride == 1) return exists(taps) ? std::optional(ToomCook(outputs, taps)) : std::nullopt;
  if (!exists((taps + 1) / 2) || !exists(taps / 2)) return std::nullopt;

  ToomCook whole(1, 1);
  whole.input = whole.filter = {};
  whole.output.assign(outputs, {});
  for (const int phase : {0, 1}) {
    const int count = (taps + 1 - phase) / 2;
    ToomCook part(count == 1 ? 1 : outputs, count);
    if (count == 1) part.input = part.output = IdentityMatrix(outputs);
    for (const Row& row : part.input) whole.input.push_back(Spread(row, phase, inputs));
    for (const Row& row : part.filter) whole.filter.push_back(Spread(row, phase, taps));
    for (int at = 0; at < outputs; ++at)
      std::ranges::copy(part.output[at], std::back_inserter(whole.output[at]));
  }
  return whole;
}

double ToomCook::ErrorGrowth() const {
  double worst = 0;
  for (const Row& row : output) {
    double variance = 0;
    for (int point = 0; point < points(); ++point)
      variance += row[point] * row[point] * SumOfSquares(filter[std::min(point, filters() - 1)]) *
                  SumOfSquares(input[point]);
    worst = std::max(worst, variance / static_cast<double>(filter[0].size()));
  }
  return std::sqrt(worst);
}

Exprs Transform(LoopBuilder& loops, ToomCook::Matrix matrix, Exprs values) {
  for (Expr& value : values) value = loops.Let("x", value);
  PairColumns(loops, matrix, values);
  Exprs results;
  for (size_t index = 0; index < matrix.size(); ++index) {
    const Row& row = matrix[index];
    if (index + 1 == matrix.size() || !DifferInSignsAlone(row, matrix[index + 1])) {
      results.push_back(Whole(Combination(row, values)));
      continue;
    }
    Row alike = row;
    Row opposite = row;
    for (size_t i = 0; i < row.size(); ++i)
      (row[i] == matrix[index + 1][i] ? opposite : alike)[i] = 0;
    const Expr common = loops.Let("even", Whole(Combination(alike, values)));
    const Scaled odd = Combination(opposite, values);
    const Expr rest = loops.Let("odd", odd.sum);
    results.insert(results.end(), {Fma(rest, odd.factor, common), Fma(rest, -odd.factor, common)});
    ++index;
  }
  return results;
}

}  // namespace tunesmith
