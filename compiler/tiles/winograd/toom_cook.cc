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

// The least integers, so that transforms of bytes fit 16 bits.
Row WholePoints(int points) {
  const Row all[] = {{1, -1, 0}, {1, -1, 2, 0}, {1, -1, 2, -2, 0}};
  return points == 1 ? Row() : all[points - 4];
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

Expr Whole(const Scaled& x) { return x.factor == 1 ? x.sum : x.sum * x.factor; }

Scaled Combination(const Row& factors, const Exprs& values) {
  const auto lead = std::ranges::min_element(factors, {}, [](double f) {
    return f == 0 ? HUGE_VAL : std::abs(std::log(std::abs(f))) + (f < 0 ? 1e-9 : 0);
  });
  Scaled result{values[lead - factors.begin()], *lead};
  if (!IsFloat(result.sum.dtype())) result = {Whole(result), 1};
  for (size_t i = 0; i < factors.size(); ++i) {
    if (factors[i] != 0 && &factors[i] != &*lead)
      result.sum = Fma(values[i], factors[i] / result.factor, result.sum);
  }
  return result;
}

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

ToomCook::ToomCook(int outputs, int taps, bool whole) : output(outputs, Row(outputs + taps - 1)) {
  const int size = outputs + taps - 1;
  const Row finite = whole ? WholePoints(size) : FinitePoints(size);
  for (int index = 0; index < finite.size(); ++index) {
    Row others = finite;
    others.erase(others.begin() + index);
    input.push_back(WithRoots(others, size));
    double divisor = 1;
    for (const double other : others) divisor *= finite[index] - other;
    if (whole) surplus = std::lcm(surplus, std::llround(divisor));
    filter.emplace_back();
    for (int tap = 0; tap < taps; ++tap)
      filter.back().push_back(std::pow(finite[index], tap) / divisor);
    for (int position = 0; position < outputs; ++position)
      output[position][index] = std::pow(finite[index], position);
  }
  input.push_back(WithRoots(finite, size));
  filter.emplace_back(taps).back() = 1;
  output.back().back() = 1;
  if (!whole) return;
  for (Row& row : filter) {
    for (double& factor : row) factor = std::round(factor * static_cast<double>(surplus));
  }
  // The last point's weights would outgrow 16 bits, so its sums are shifted instead.
  output.back().back() = static_cast<double>(surplus & -surplus);
  filter.back().back() /= output.back().back();
}

std::optional<ToomCook> ToomCook::For(int outputs, int taps, int stride, bool whole) {
  const auto exists = [&](int count) {
    const int points = outputs + count - 1;
    return count == 1 || (points >= 4 && (!whole || points <= kMaxWholePoints));
  };
  const int inputs = (outputs - 1) * stride + taps;
  if (taps == 1) return outputs == 1 ? std::optional(ToomCook(1, 1)) : std::nullopt;
  if (outputs < 2 || inputs >= kMaxPoints + stride || taps <= stride) return std::nullopt;
  if (stride == 1)
    return exists(taps) ? std::optional(ToomCook(outputs, taps, whole)) : std::nullopt;
  if (!exists((taps + 1) / 2) || !exists(taps / 2)) return std::nullopt;

  std::vector<ToomCook> parts;
  for (const int count : {(taps + 1) / 2, taps / 2}) {
    ToomCook& part = parts.emplace_back(count == 1 ? 1 : outputs, count, whole);
    if (count == 1) part.input = part.output = IdentityMatrix(outputs);
  }
  ToomCook both(1, 1);
  both.input = both.filter = {};
  both.output.assign(outputs, {});
  both.surplus = std::lcm(parts[0].surplus, parts[1].surplus);
  for (const int phase : {0, 1}) {
    const ToomCook& part = parts[phase];
    const int64_t lacking = both.surplus / part.surplus;
    for (const Row& row : part.input) both.input.push_back(Spread(row, phase, inputs));
    for (const Row& row : part.filter) both.filter.push_back(Spread(row, phase, taps));
    for (int at = 0; at < outputs; ++at) {
      for (const double factor : part.output[at])
        both.output[at].push_back(factor * static_cast<double>(lacking));
    }
  }
  return both;
}

double GainOf(const ToomCook::Matrix& matrix) {
  double most = 0;
  for (const Row& row : matrix) {
    const auto add = [](double sum, double factor) { return sum + std::abs(factor); };
    most = std::max(most, std::accumulate(row.begin(), row.end(), 0.0, add));
  }
  return most;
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
