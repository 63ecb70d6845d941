#pragma once

#include "client/options.h"

namespace tunesmith {

// Refuses a command that would replace a file which Tunesmith did not write, or wrote as something
// else. An empty file holds nothing to lose. A symbolic link counts as the file that it leads to.
void ExpectToReplaceOnlyOwnFiles(const Options& options);

}  // namespace tunesmith
