#pragma once

#include <vector>

#include "compiler/choose_schedules.h"
#include "tunedb/store.h"

namespace tunesmith {

// The stored trials that keep a schedule of one of the model's tasks from being built.
std::vector<Trial> StoredFaults(Store& store, const Model& model, const Target& target);

// The best that the store offers for each task.
std::vector<ChosenSchedule> StoredSchedules(Store& store, const Model& model, const Target& target);

}  // namespace tunesmith
