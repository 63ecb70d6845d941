#pragma once

#include <map>
#include <string>

#include "tests/harness/draw_models.h"

// Workloads of several parts, for every back end. All are for use within a property.

namespace tunesmith {

using DrawWhole = Workload (*)();

// Convolutions and pools in a row. They are joined however small they are.
Workload DrawImageChain();
// Normalisations and dense layers in a row.
Workload DrawRowChain();
Workload DrawAttention();
Workload DrawRecurrence();
Workload DrawScatteringConvolution();

// Checks a random schedule of each sketch that fits each of `cases` workloads. Returns how many
// that made of each kind: "strips", "steps", "in turn", or the name of a plain sketch.
std::map<std::string, int> ForEverySketch(int cases, DrawWhole draw,
                                          const std::function<Target()>& draw_target,
                                          const CheckSchedule& check);

}  // namespace tunesmith
