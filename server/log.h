#pragma once

#include <string>

namespace tunesmith {

// A line on standard error, with the time in UTC. A log that cannot be written stops nothing.
void Log(const std::string& line);

}  // namespace tunesmith
