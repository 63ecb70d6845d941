#pragma once

#include <optional>
#include <string>
#include <vector>

#include "provider/onnxruntime.h"
#include "support/files.h"

namespace tunesmith::provider {

using Flags = std::vector<std::string>;
Flags operator+(Flags a, const Flags& b);

// The provider's options. Most are flags of `tune`, which checks their values.
struct Options {
  Flags sizes;  // Of the whole model's inputs.
  Flags code;
  Flags database;
  std::optional<Path> save_parts;
  Ort::SessionOptions session;

  // Whether AddInitializer has given the session data for this weight. No provider can see it.
  bool Replaces(const std::string& weight) const;
};

// Refuses an option that it does not know.
Options ReadOptions(const OrtSessionOptions& session);

}  // namespace tunesmith::provider
