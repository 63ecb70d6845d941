#pragma once

#include <string>
#include <vector>

namespace tunesmith {

using Table = std::vector<std::vector<std::string>>;

// Lines up the rows. Every column but the last is aligned to the right.
std::string FormatTable(const Table& rows);

std::string Milliseconds(double seconds);  // Without the unit.
std::string Percent(double part, double whole);
std::string Gflops(double flops, double seconds);

}  // namespace tunesmith
