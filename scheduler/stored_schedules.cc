#include "scheduler/stored_schedules.h"

#include <algorithm>

namespace tunesmith {

std::vector<Trial> StoredFaults(Store& store, const Model& model, const Target& target) {
  std::vector<Key> keys;
  keys.reserve(model.tasks.size());
  for (const Task& task : model.tasks) keys.push_back(KeyFor(task.workload, target));
  return store.Faults(keys);
}

std::vector<ChosenSchedule> StoredSchedules(Store& store, const Model& model,
                                            const Target& target) {
  const std::vector<Key> keys = KeysToTune(model, target);
  const std::vector<std::vector<Record>> found = store.Lookup(keys, Neighbours::kOnMiss);
  const auto lookup = [&](const Key& key) {
    return found.at(std::ranges::find(keys, key) - keys.begin());
  };
  return ChooseSchedules(model, target, lookup, StoredFaults(store, model, target));
}

}  // namespace tunesmith
