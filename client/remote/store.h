#pragma once

#include <memory>

#include "proto/connection.h"
#include "tunedb/store.h"

namespace tunesmith {

// A server's database. It outlasts a restart of the server, and fails if it cannot be reached.
std::unique_ptr<Store> MakeRemoteStore(Connection& server);

}  // namespace tunesmith
