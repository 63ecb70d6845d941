#pragma once

#include <optional>
#include <string>

#include "client/flags/flags.h"
#include "compiler/onnx/input_shapes.h"
#include "proto/access.h"
#include "scheduler/choose_platform.h"
#include "support/files.h"

// The groups of options that commands share. Each declares its flags, and once those are parsed it
// holds them and its part of the environment, checked and typed.

namespace tunesmith {

struct ModelOptions {
  Path path;
  ShapeRequest shapes;
  bool winograd = true;
  DType precision = DType::kF32;
  bool tf32 = false;        // A precision that no tensor has.
  bool keep_cache = false;  // It changes a library's interface, so `compile` declares it.
  std::optional<Path> inputs;
  std::optional<Path> dump_folder;

  // What a command does with its model decides what MODEL may be, and what --inputs is for.
  enum class Use : uint8_t { kBuild, kTime, kRun, kBench };
  void Declare(Flags& flags, Use use);
  void DeclareAllButPath(Flags& flags, Use use);
};

struct TargetOptions : TargetRequest {
  void Declare(Flags& flags);
  void DeclareThreads(Flags& flags);
};

struct DatabaseFile {
  std::optional<Path> named;  // By --db or $TUNE_DB.

  void Declare(Flags& flags);
  Path path() const { return named.value_or("tune.db"); }
};

// For a command that cannot do without one.
struct ServerOptions {
  ServerAccess access;

  void Declare(Flags& flags);
};

// A server's database, if there is a server, and otherwise the file.
struct DatabaseOptions {
  DatabaseFile file;
  std::optional<ServerAccess> server;

  void Declare(Flags& flags);
};

struct WorkspaceOptions {
  ModelOptions model;
  TargetOptions target;
  DatabaseOptions database;

  void Declare(Flags& flags, ModelOptions::Use use);
  std::vector<Path> FilesRead() const { return {model.path, database.file.path()}; }
};

}  // namespace tunesmith
