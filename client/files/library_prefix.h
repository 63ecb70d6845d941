#pragma once

#include <string>
#include <string_view>

#include "support/files.h"

namespace tunesmith {

bool IsElfFile(const Path& path);

// Whether `tune compile` wrote these bytes, for any target.
bool IsCompiledLibrary(std::string_view bytes);

// What the exports of a compiled library start with. Refuses a file that is not one, or is cut
// short, without loading it.
std::string FindPrefix(const Path& library);

}  // namespace tunesmith
