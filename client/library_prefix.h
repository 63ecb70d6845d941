#pragma once

#include <string>

#include "support/files.h"

namespace tunesmith {

bool IsElfFile(const Path& path);

// What the exports of a compiled library start with. Refuses a file that is not one, or is cut
// short, without loading it.
std::string FindPrefix(const Path& library);

}  // namespace tunesmith
