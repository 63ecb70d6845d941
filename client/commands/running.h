#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "client/flags/options.h"
#include "measure/loaded_library.h"
#include "scheduler/latency_by_size.h"

// What the commands that run a model in their own process share.

namespace tunesmith {

// The library that a command names, or the one compiled from the model that it names.
std::unique_ptr<LoadedLibrary> LoadForRunning(const WorkspaceOptions& options,
                                              const std::optional<std::vector<Tensor>>& inputs);

// Gives a library the user's inputs, or made-up ones of the sizes that the flags ask for. Returns
// whether they are made up and decide how much work a run is, which it then says.
bool PrepareForTiming(LoadedLibrary& library, const std::optional<std::vector<Tensor>>& inputs,
                      const ShapeRequest& shapes);

// At the sizes that the flags list, or else at those that the library was made fast for. It is left
// with other inputs.
std::vector<SizedLatency> TimeAtSamples(LoadedLibrary& library, const ShapeRequest& shapes);

}  // namespace tunesmith
