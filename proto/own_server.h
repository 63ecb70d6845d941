#pragma once

#include <string>

#include "proto/address.h"
#include "support/files.h"

// How a user's own server, clients and workers trust each other on loopback, with no flag. The
// server knows them by a token in the user's home, and they know it by who owns its port.

namespace tunesmith {

Path OwnTokenPath();

// Empty if there is none yet. Refuses a file that another user could read or could have written.
std::string ReadOwnToken();

// Whether the far end of a connection is a process of this user, on this machine.
bool IsOwnPeer(const Address& peer);

// A connection to a loopback address at which this user listens. Throws an RpcError if nobody does,
// and fails for good, with nothing sent, if another user does.
Descriptor ConnectToOwnServer(const Address& address);

}  // namespace tunesmith
