#pragma once

#include <cstdint>
#include <optional>

#include "proto/address.h"
#include "server/site.h"
#include "support/files.h"

namespace tunesmith {

struct ServeOptions {
  Address listen = {"127.0.0.1", 7070};
  std::optional<Address> metrics;
  std::optional<Path> tls_certificate;
  std::optional<Path> tls_key;
  std::optional<Path> tokens;  // Else the text itself, in $TUNE_TOKENS.
  std::optional<double> lease_seconds;
};

// Serves until SIGTERM or SIGINT, and then drains. Returns how many trials it acknowledged.
int64_t Serve(const Path& database, const ServeOptions& options, const RenderFleet& render);

}  // namespace tunesmith
