#pragma once

#include <optional>

#include "support/files.h"

namespace tunesmith {

// A file with no name. `failure` starts the message if it cannot be made.
Descriptor FileInMemory(std::string_view bytes, std::string_view failure);

// A copy in memory of a file on a file system that is mounted noexec, from which the loader maps no
// code. Any other file is best loaded where it lies, with its pages shared, so that gives nothing.
std::optional<Descriptor> ExecutableCopy(const Path& path);

// Opens a file for reading, or its executable copy.
Descriptor OpenForLoading(const Path& path);

// A name by which this process can open the file again.
Path PathOf(const Descriptor& file);

}  // namespace tunesmith
