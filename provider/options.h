#pragma once

#include <optional>
#include <string>
#include <vector>

#include "support/files.h"

struct OrtSessionOptions;

namespace tunesmith::provider {

using Flags = std::vector<std::string>;
Flags operator+(Flags a, const Flags& b);

// The provider's options. Most are flags of `tune`, which checks their values.
struct Options {
  Flags sizes;  // Of the whole model's inputs.
  Flags code;
  Flags database;
  std::optional<Path> save_parts;
};

// Refuses an option that it does not know.
Options ReadOptions(const OrtSessionOptions& session);

}  // namespace tunesmith::provider
