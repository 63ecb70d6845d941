#pragma once

#include <string>

#include "cache/folder.h"

namespace tunesmith::cache {

// Of a file's content. Empty if it is missing, unreadable or no regular file. The file is read only
// if `folder` has no note that still holds for it.
std::string DigestOfFile(const Path& path, const Folder& folder);

}  // namespace tunesmith::cache
