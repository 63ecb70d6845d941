#pragma once

#include <map>
#include <set>
#include <string>

#include "compiler/pipeline.h"

namespace tunesmith {

// Kernels go by their keys, as they do in a library's profile.
using Followers = std::map<std::string, std::set<std::string>>;

// For each of a model's kernels, the others whose time it can change, at any place where it is
// used: those that read what it writes, and those that can run next.
Followers FollowersIn(const Model& model);

}  // namespace tunesmith
