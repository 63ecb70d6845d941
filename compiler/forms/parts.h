#pragma once

#include <vector>

#include "compiler/workload/workload.h"

namespace tunesmith {

// Some neighbouring stages of a workload, as a workload of their own.
struct Part {
  Workload workload;
  std::vector<int> operands;  // The whole's number for each of its arguments.
};

// The stages from `first` up to `end`, of whose results the others may need only the last.
Part PartOf(const Workload& whole, size_t first, size_t end);

// Each product and each window on its own, and the stages between them together.
std::vector<Part> PartsOf(const Workload& whole);

// Whether a stage sums the products of two operands' elements.
bool IsProduct(const Stage& stage);

// Whether some index of a stage moves with both a spatial axis and a reduced one.
bool Slides(const Stage& stage);

}  // namespace tunesmith
