#pragma once

#include "client/options.h"

namespace tunesmith {

// Refuses a command that would replace a file which Tunesmith did not write, or wrote as something
// else. An empty file holds nothing to lose. A symbolic link is judged by the file that it
// leads to, though only the link will be replaced.
void ExpectToReplaceOnlyOwnFiles(const Options& options);

}  // namespace tunesmith
