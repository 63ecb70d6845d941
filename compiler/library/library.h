#pragma once

#include <string>
#include <vector>

#include "compiler/choose_schedules.h"

namespace tunesmith {

struct LibraryOptions {
  Path path;
  std::string prefix = "model";
  IrDump dump;
};

// Writes the shared library for a model, and its header beside it, given a schedule for each task.
// Neither file changes unless both could be made.
void WriteLibrary(const Model& model, const Target& target,
                  const std::vector<ChosenSchedule>& schedules, const LibraryOptions& options);

Path HeaderPath(Path library);

}  // namespace tunesmith
