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

// The same for a process that has opened a GPU, whose driver has threads, and goes on opening files
// and local sockets. It can then open no network socket, start no program, and neither signal nor
// read another process. Its access to files stays.
std::optional<std::string> EnterGpuSandbox();

}  // namespace tunesmith
