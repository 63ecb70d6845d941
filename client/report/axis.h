#pragma once

#include <string>
#include <vector>

namespace tunesmith {

// A chart's scale, widened to round numbers.
struct ChartAxis {
  std::string title;
  bool logarithmic = false;
  std::vector<double> ticks;  // Ascending. The first and the last are its ends.

  static ChartAxis Linear(std::string title, double least, double most);
  static ChartAxis Logarithmic(std::string title, double least, double most);

  // From 0 at its first tick to 1 at its last.
  double Fraction(double value) const;
};

}  // namespace tunesmith
