#pragma once

#include <string_view>

#include "support/job.h"

namespace tunesmith {

// Lays out the code and constants of a position-independent ELF object as one block, and resolves
// the references between them. An object that imports a symbol is a bug.
MachineCode Relocate(std::string_view object, std::string_view entry);

}  // namespace tunesmith
