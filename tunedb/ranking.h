#pragma once

#include <vector>

#include "support/trial.h"

namespace tunesmith {

// The confirmed schedules among one key's trials, by their median ratio and then their text. One
// that has ever been wrong or crashed is left out. The order of the trials does not matter, so
// merged databases and concurrent tuners agree on the winner.
std::vector<Record> RankRecords(const std::vector<Trial>& trials);

}  // namespace tunesmith
