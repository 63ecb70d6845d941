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

// A .npy file cannot name a narrow type, so it holds the bytes of one. This gives them that type,
// and leaves any other tensor as it is. Messages call it `what`.
Tensor TakenAs(DType dtype, const Tensor& file, std::string_view what);

// The inputs for a model's `ports`: `given`, with float64 narrowed where it takes smaller floats.
std::vector<Tensor> InputsFor(const std::vector<LoadedLibrary::Port>& ports,
                              std::vector<Tensor> given);

}  // namespace tunesmith
