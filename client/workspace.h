#pragma once

#include <memory>
#include <vector>

#include "client/flags/options.h"
#include "compiler/choose_schedules.h"
#include "proto/connection.h"
#include "tunedb/sqlite_store.h"

namespace tunesmith {

// Null without a server.
std::unique_ptr<Connection> Connect(const std::optional<ServerAccess>& server);

// The database of `server`, if that is not null, or else the file. Null for a reader if the default
// file does not exist.
std::unique_ptr<Store> OpenStore(const DatabaseFile& file, Connection* server,
                                 SqliteStore::Mode mode);

// `inputs`, if given, decide its shapes.
Model ReadModel(const ModelOptions& options, const std::optional<std::vector<Tensor>>& inputs,
                const PlatformWish& wish);

// The model, the database and the target of a command that only reads the database.
struct Workspace {
  Workspace(const WorkspaceOptions& options, const std::optional<std::vector<Tensor>>& inputs);

  // The best that the database offers for each task.
  std::vector<ChosenSchedule> Schedules() const;

  IrDump dump;
  Model model;
  std::unique_ptr<Connection> server;  // Null without one.
  std::unique_ptr<Store> store;        // Null if the default database does not exist.
  Target target;
};

// "3 tuned, 1 nearest, 2 fallback"
std::string CountSources(const std::vector<ChosenSchedule>& schedules);

std::string Describe(const Target& target);  // "cpu:znver3, 2 threads"

}  // namespace tunesmith
