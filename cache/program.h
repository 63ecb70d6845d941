#pragma once

#include <string>
#include <vector>

#include "support/files.h"

namespace tunesmith::cache {

// ../bin/tune from the shared library or the program that holds this code.
Path DefaultProgram();

// Runs a command of `tune`, and returns the JSON that it prints. Throws the error that it reports.
// Nothing reaches the streams of this process, which is the user's.
std::string RunForJson(std::vector<std::string> command);

}  // namespace tunesmith::cache
