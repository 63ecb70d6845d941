#pragma once

#include <string>

#include "support/files.h"
#include "support/target.h"

namespace tunesmith {

// Fails unless this build of Tunesmith holds a runtime for the target's architecture.
void ExpectRuntimeFor(const Target& target);

// Links a model's object with the runtime into a shared library whose exports start with `prefix`.
// The folder of `model_object` takes the linker's other inputs.
void LinkLibrary(const Path& model_object, const Target& target, const std::string& prefix,
                 const Path& output);

}  // namespace tunesmith
