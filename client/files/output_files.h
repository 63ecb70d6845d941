#pragma once

#include <string_view>
#include <vector>

#include "measure/loaded_library.h"

// The output_N.pb files of `tune run`. Expected outputs go by the same names, so ours are marked.

namespace tunesmith {

// Whether the outputs in a folder are those that --check expects.
bool HoldsInputs(const Path& folder);

// Either all the files are written, or none is.
void WriteOutputs(const Path& folder, const std::vector<LoadedLibrary::Port>& ports,
                  const std::vector<Tensor>& outputs);

// Whether WriteOutputs wrote these bytes, and nobody has changed them.
bool IsOwnOutput(std::string_view bytes);

// Whether any of the first `count` outputs in `folder` is our own. Refuses those that took the
// place of other results, since to agree with them shows nothing.
bool VetExpectedOutputs(const Path& folder, size_t count);

}  // namespace tunesmith
