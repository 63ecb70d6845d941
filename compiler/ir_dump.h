#pragma once

#include <functional>
#include <optional>
#include <string>

#include "support/files.h"

namespace tunesmith {

// Where `--dump-ir` writes each stage of a compilation, if anywhere.
struct IrDump {
  std::optional<Path> folder;

  void Write(const std::string& name, const std::function<std::string()>& text) const {
    if (folder) WriteFile(*folder / name, text());
  }
};

}  // namespace tunesmith
