#pragma once

#include <optional>
#include <string>
#include <vector>

#include "compiler/onnx/input_shapes.h"
#include "proto/access.h"
#include "server/serve.h"
#include "support/files.h"

namespace tunesmith {

enum class Command : uint8_t {
  kTune,
  kTasks,
  kCompile,
  kRun,
  kBench,
  kReport,
  kDoctor,
  kDbList,
  kDbMerge,
  kDbExport,
  kDbImport,
  kDbPrune,
  kDbCheck,
  kServe,
  kCredentials,
  kWorkers
};

// A command line and the environment, checked and typed.
struct Options {
  Command command = Command::kTune;
  Path model;  // Or a compiled library.
  ShapeRequest shapes;
  std::string target = "cpu";
  std::optional<int> threads;
  std::optional<Path> database;  // As named by the user.
  std::optional<ServerAccess> server;
  std::optional<Path> dump_folder;
  bool json = false;
  bool winograd = true;

  // tune MODEL
  int64_t trials = 2000;
  std::optional<double> seconds;
  uint64_t seed = 0;
  bool early_stop = true;
  bool random_search = false;
  bool send_data = false;

  // compile
  Path output;  // Or the page of `report`, or the folder of `credentials`.
  std::string name = "model";
  bool require_tuned = false;

  // run and bench
  std::optional<Path> inputs;
  std::optional<Path> outputs;
  bool check = false;
  bool profile = false;

  // db, serve and credentials
  bool missing = false;
  std::vector<Path> sources;
  ServeOptions serve;
  std::vector<std::string> hosts;
};

// Nothing if the command line asked only for help or the version, which has then been printed.
std::optional<Options> ParseArguments(int argc, const char* const* argv);

}  // namespace tunesmith
