#pragma once

#include <string>
#include <vector>

#include "measure/loaded_library.h"

namespace tunesmith {

struct SizedLatency {
  std::vector<LoadedLibrary::Port> inputs;  // Those that are open.
  double seconds = 0;                       // The median.

  std::string Name() const;  // "batch=1, length=16", with the shapes of inputs that have no names.
};

// Times a library on made-up inputs of each of these sizes that it takes. Nothing if there is only
// one.
std::vector<SizedLatency> LatencyBySize(LoadedLibrary& library,
                                        const std::vector<std::vector<LoadedLibrary::Port>>& sizes);

}  // namespace tunesmith
