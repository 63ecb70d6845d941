#pragma once

#include <string>
#include <vector>

#include "support/files.h"

namespace tunesmith {

// In PEM form.
struct TlsIdentity {
  std::string certificate;
  std::string key;
};

// Refuses files that are not a current certificate and its key.
TlsIdentity ReadTlsIdentity(const Path& certificate, const Path& key);

// Writes a self-signed certificate for `hosts` and loopback, its key, and a token for each role.
// Overwrites nothing. Returns the files, all of which but the certificate only their owner can
// read.
std::vector<Path> WriteCredentials(const Path& folder, std::vector<std::string> hosts);

// The token in the user's home, which is made if there is none.
std::string EnsureOwnToken();

}  // namespace tunesmith
