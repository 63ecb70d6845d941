#pragma once

#include <optional>
#include <string>
#include <vector>

#include "support/files.h"

namespace tunesmith {

// Confines this process for good to reading `files`, and to what NVIDIA's driver needs: its
// devices, its libraries, and the kernel's descriptions of the hardware. It also gives up root's
// powers.
//
// Only threads that start later inherit this, so call it before the GPU is opened. Returns why, if
// the system cannot do it.
std::optional<std::string> HideAllButGpuFiles(const std::vector<Path>& files);

}  // namespace tunesmith
