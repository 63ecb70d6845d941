#pragma once

#include <string>

#include "compiler/pipeline.h"
#include "support/target.h"

// What a compiled library says about itself.

namespace tunesmith {

// A usage error unless `prefix` can start a C identifier.
void CheckPrefix(const std::string& prefix);

// The JSON that <prefix>_signature returns.
std::string Signature(const Model& model, const Target& target, const std::string& prefix);

std::string Header(const Graph& graph, const Target& target, const std::string& prefix);

// Whether this is a header as it was written. Those without a checksum are taken to be.
bool IsUneditedHeader(std::string_view text);

}  // namespace tunesmith
