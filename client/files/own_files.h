#pragma once

#include <vector>

#include "support/files.h"

// These refuse to let a command replace a file which Tunesmith did not write, or wrote as something
// else. An empty file holds nothing to lose. A symbolic link is judged by the file that it leads
// to, though only the link will be replaced. To write one of the files in `read` is a usage error.

namespace tunesmith {

void ExpectPlaceForLibrary(const Path& library, const std::vector<Path>& read);  // And its header.
void ExpectPlaceForPage(const Path& page, const std::vector<Path>& read);
void ExpectPlaceForOutputs(const Path& folder);
void ExpectPlaceForDump(const Path& folder);

}  // namespace tunesmith
