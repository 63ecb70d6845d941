#pragma once

#include <vector>

#include "support/trial.h"

namespace tunesmith {

struct Gain {
  double speedup = 1;  // The median.
  bool within_noise = true;
};

// Of the speed-ups that rounds of timing in turns have shown.
Gain GainOf(std::vector<double> speedups);

// Of the second of a job's two libraries over the first.
Gain GainOf(const ModelMeasurement& measurement);

}  // namespace tunesmith
