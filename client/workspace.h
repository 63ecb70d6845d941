#pragma once

#include <memory>
#include <vector>

#include "client/options.h"
#include "compiler/choose_schedules.h"
#include "measure/loaded_library.h"
#include "proto/connection.h"
#include "tunedb/sqlite_store.h"

namespace tunesmith {

// The target that the flags ask for, on this machine and with no records to go by.
Target LocalTarget(const Options& options);

Path DatabasePath(const Options& options);

// Null unless the options name a server.
std::unique_ptr<Connection> Connect(const Options& options);

// The database of `server`, if that is not null, or else the file. Null for a reader if the default
// file does not exist.
std::unique_ptr<Store> OpenStore(const Options& options, Connection* server,
                                 SqliteStore::Mode mode);

// The model, the database and the target that a command works on.
struct Workspace {
  // `inputs`, if given, decide the model's shapes. To write is to tune, so with a server that waits
  // for workers.
  Workspace(const Options& options, SqliteStore::Mode mode,
            const std::optional<std::vector<Tensor>>& inputs = {});

  // The best that the database offers for each task.
  std::vector<ChosenSchedule> Schedules() const;

  // The stored trials that keep a schedule of one of the tasks from being built.
  std::vector<Trial> Faults() const;

  IrDump dump;
  Model model;
  std::unique_ptr<Connection> server;  // Null without one.
  std::unique_ptr<Store> store;        // Null if the default database does not exist.
  Target target;
  std::optional<Hardware> workers;  // Of those that the target was taken from.
};

// The library that a command names, or the one compiled from the model that it names.
std::unique_ptr<LoadedLibrary> LoadForRunning(const Options& options,
                                              const std::optional<std::vector<Tensor>>& inputs);

// "3 tuned, 1 nearest, 2 fallback"
std::string CountSources(const std::vector<ChosenSchedule>& schedules);

std::string Describe(const Target& target);  // "cpu:znver3, 2 threads"

}  // namespace tunesmith
