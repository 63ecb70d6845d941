#pragma once

#include <memory>
#include <vector>

#include "client/options.h"
#include "compiler/choose_schedules.h"
#include "measure/loaded_library.h"
#include "tunedb/sqlite_store.h"

namespace tunesmith {

// The target that the flags ask for. A named one takes its thread count from the records of
// `model` in `store`, if both are given.
Target TargetFor(const Options& options, Store* store = nullptr, const Model* model = nullptr);

Path DatabasePath(const Options& options);

// The model, the database and the target that a command works on.
struct Workspace {
  // `inputs`, if given, decide the model's shapes.
  Workspace(const Options& options, SqliteStore::Mode mode,
            const std::optional<std::vector<Tensor>>& inputs = {});

  // The best that the database offers for each task.
  std::vector<ChosenSchedule> Schedules() const;

  // Compiles the model into a temporary file, and loads that.
  std::unique_ptr<LoadedLibrary> Load(const std::vector<ChosenSchedule>& schedules) const;

  IrDump dump;
  Model model;
  std::unique_ptr<Store> store;  // Null if the default database does not exist.
  Target target;
};

// The library that a command names, or the one compiled from the model that it names.
std::unique_ptr<LoadedLibrary> LoadForRunning(const Options& options,
                                              const std::optional<std::vector<Tensor>>& inputs);

// "3 tuned, 1 nearest, 2 fallback"
std::string CountSources(const std::vector<ChosenSchedule>& schedules);

std::string Describe(const Target& target);  // "cpu:znver3, 2 threads"

}  // namespace tunesmith
