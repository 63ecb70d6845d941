#pragma once

#include <vector>

#include "compiler/choose_schedules.h"

namespace tunesmith {

// One for each of a model's tasks.
using Schedules = std::vector<ChosenSchedule>;

// In the message of a checked model's run, if its check is what failed it.
constexpr char kDeparture[] = "what it reads departs from the model's definition";

struct CheckedModel {
  Model model;
  Schedules schedules;
};

// A model that computes its definition, with sums in float64, and beside it the same under the
// schedules of `suspect`. Its run fails if the two differ by more than the tolerance: at an output,
// or in what is about to be rounded, compared, or given to a routine or a body. From there both go
// on with the definition's values. So no step can magnify a last digit, and both have the same
// random numbers and take the same branches.
//
// With a `witness` there is a third computation, whose sums are all off by a few last digits. A
// difference then counts only where that one is right, and far closer.
CheckedModel WithChecks(const Model& model, const Target& target, const Schedules& suspect,
                        const Schedules* witness = nullptr);

// The schedules that do the least to their workloads: each stage in turn, as it is written.
Schedules PlainSchedules(const Model& model, const Target& target);

}  // namespace tunesmith
