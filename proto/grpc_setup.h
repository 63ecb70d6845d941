#pragma once

#include <utility>
#include <vector>

namespace tunesmith {

// Comes before the first use of gRPC, while there is one thread. Its own log stays silent unless
// $GRPC_VERBOSITY is set, since every failure reaches the user as a message of ours.
void SetUpGrpc();

// The settings that both ends need, so that each notices within seconds when the other is gone.
std::vector<std::pair<const char*, int>> KeepaliveSettings();

}  // namespace tunesmith
