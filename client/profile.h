#pragma once

#include <optional>
#include <vector>

#include "client/roofline.h"
#include "measure/loaded_library.h"

namespace tunesmith {

// Gives a library its inputs, or made-up ones, and sees that it runs on them.
void RunOnce(LoadedLibrary& library, const std::optional<std::vector<Tensor>>& inputs);

struct KernelTime {
  LoadedLibrary::Step step;
  int calls = 0;
  double seconds = 0;  // Of all its calls in one run.
};

struct Profile {
  std::vector<KernelTime> kernels;   // The slowest first.
  std::optional<Roofline> roofline;  // For data of the model's size. A GPU has none.
};

// Takes a few seconds. The library needs its inputs.
Profile ProfileOf(LoadedLibrary& library);

}  // namespace tunesmith
