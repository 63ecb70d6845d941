#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "proto/address.h"
#include "support/files.h"

namespace tunesmith {

// The flags by which `tune` and `tune-worker` reach a server.
struct AccessFlags {
  std::optional<std::string> server;  // Else $TUNE_SERVER.
  std::optional<Path> tls_ca;         // Else $TUNE_TLS_CA.
  std::optional<Path> token_file;     // Else the token itself, in $TUNE_TOKEN.
  std::optional<std::string> wait;
};

struct ServerAccess {
  Address address;
  // Off loopback it is always on, so that no token and no code crosses a network in the clear.
  bool tls = false;
  std::string trusted_certificates;  // PEM. If empty, the system's.
  std::string token;                 // If empty on loopback, the server has to be the user's own.
  double wait_seconds = 60;          // For a server that has gone, or for a worker.
  double first_wait_seconds = 3;     // For a server that has never answered.
};

// Nothing if no server is named.
std::optional<ServerAccess> ResolveAccess(const AccessFlags& flags);

// The text of a small file of keys, certificates or tokens, without any byte order mark.
std::string ReadCredential(const Path& path);

// Whether it can stand in a request's metadata, and is too long to guess.
bool IsToken(std::string_view text);

}  // namespace tunesmith
