#pragma once

#include <functional>
#include <vector>

#include "scheduler/model_runner.h"
#include "scheduler/scheduler.h"

namespace tunesmith {

// The schedules that a build would take from the database as it is now.
using ChooseFromStore = std::function<Schedules()>;

enum class Verdict : uint8_t {
  kRight,
  kMagnifiesRounding,  // It departs from its definition, and would under any schedules.
  kNotRun,             // Its run fails on data that is not the real one.
};

// Holds a build of the runner's model to its definition, on the runner's data. A kernel that makes
// it wrong is stored as such, which bars its schedule, and the next best is judged in its place.
// `tasks` are those that were tuned, and each keeps a record.
Verdict JudgeModel(ModelRunner& runner, const TuningContext& context,
                   const std::vector<TunedTask>& tasks, const ChooseFromStore& choose);

}  // namespace tunesmith
