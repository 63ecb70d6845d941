#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "client/flags/options.h"
#include "measure/loaded_library.h"

namespace tunesmith {

// The files STEM_0, STEM_1 and so on in the --inputs folder, each a .pb or a .npy.
std::vector<Tensor> ReadNumberedTensors(const ModelOptions& options, std::string_view stem);

// The input files, if a folder is named.
std::optional<std::vector<Tensor>> ReadInputs(const ModelOptions& options);

// The inputs for a model's `ports`: `given`, with float64 narrowed where it takes smaller floats.
std::vector<Tensor> InputsFor(const std::vector<LoadedLibrary::Port>& ports,
                              std::vector<Tensor> given);

}  // namespace tunesmith
