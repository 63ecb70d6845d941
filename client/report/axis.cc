#include "client/report/axis.h"

#include <cmath>

namespace tunesmith {
namespace {

constexpr double kMostSteps = 5;

// The least of 1, 2 and 5 times a power of ten that is at least `wanted`.
double RoundStep(double wanted) {
  const double power = std::pow(10, std::floor(std::log10(wanted)));
  for (const double factor : {1, 2, 5}) {
    if (factor * power >= wanted) return factor * power;
  }
  return 10 * power;
}

// The whole numbers from at most `least` to at least `most`: two or more, and only two if the
// values are too far out to count through.
std::vector<double> Covering(double least, double most) {
  const double first = std::floor(least);
  const double steps = std::ceil(most) - first;
  std::vector<double> numbers = {first, first + 1};
  for (int step = 2; step <= steps && steps < 1000; ++step) numbers.push_back(first + step);
  return numbers;
}

}  // namespace

ChartAxis ChartAxis::Linear(std::string title, double least, double most) {
  const double step = RoundStep(most > least ? (most - least) / kMostSteps : 1);
  ChartAxis axis{std::move(title), false, Covering(least / step, most / step)};
  for (double& tick : axis.ticks) tick *= step;
  return axis;
}

ChartAxis ChartAxis::Logarithmic(std::string title, double least, double most) {
  ChartAxis axis{std::move(title), true, Covering(std::log10(least), std::log10(most))};
  for (double& tick : axis.ticks) tick = std::pow(10, tick);
  return axis;
}

double ChartAxis::Fraction(double value) const {
  const auto scaled = [&](double x) { return logarithmic ? std::log(x) : x; };
  return (scaled(value) - scaled(ticks.front())) / (scaled(ticks.back()) - scaled(ticks.front()));
}

}  // namespace tunesmith
