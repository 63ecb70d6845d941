#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "client/loaded_library.h"
#include "client/options.h"

namespace tunesmith {

// The files STEM_0, STEM_1 and so on in the --inputs folder, each a .pb or a .npy.
std::vector<Tensor> ReadNumberedTensors(const Options& options, std::string_view stem);

// The input files, if a folder is named.
std::optional<std::vector<Tensor>> ReadInputs(const Options& options);

// The inputs to run `library` on: `given`, with float64 narrowed where it takes smaller floats, or
// else made-up ones, in which floats are random and all else is zero.
std::vector<Tensor> InputsFor(const LoadedLibrary& library,
                              const std::optional<std::vector<Tensor>>& given);

}  // namespace tunesmith
