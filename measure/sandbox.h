#pragma once

#include <optional>
#include <string>
#include <vector>

#include "support/files.h"

namespace tunesmith {

// Confines this process for good. It can then compute, allocate up to a limit, start threads, use
// the socket on its standard input, and read `files`. It can open no other file and no socket,
// start no program and signal no other process.
//
// Call it while there is one thread. Returns why, if the system has no such filter to offer.
std::optional<std::string> EnterSandbox(const std::vector<Path>& files);

// For a process that has opened a GPU, whose driver has threads and goes on opening files. It can
// then connect to no socket, start no program, and neither signal nor read another process. Which
// files it can open is for HideAllButGpuFiles to say.
std::optional<std::string> EnterGpuSandbox();

// Lets go of the parent's terminal, and is the first to be killed if memory runs out.
void BecomeExpendable();

}  // namespace tunesmith
