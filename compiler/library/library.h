#pragma once

#include <map>
#include <string>
#include <vector>

#include "compiler/choose_schedules.h"
#include "support/job.h"

namespace tunesmith {

struct CompiledTask {
  Candidate code;  // Its kernel is for the target, and its packings for this machine.
  Expr scratch_bytes;
};

// What the libraries of one model and one target have compiled, by the task's number.
using CompiledTasks = std::vector<std::map<Schedule, CompiledTask>>;

struct LibraryOptions {
  Path path;
  std::string prefix = "model";
  IrDump dump;
  CompiledTasks* compiled = nullptr;  // Is taken from, and added to.
};

// Writes the shared library for a model, and its header beside it, given a schedule for each task.
// Neither file changes unless both could be made.
void WriteLibrary(const Model& model, const Target& target,
                  const std::vector<ChosenSchedule>& schedules, const LibraryOptions& options);

Path HeaderPath(Path library);

}  // namespace tunesmith
