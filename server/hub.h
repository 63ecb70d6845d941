#pragma once

#include <atomic>

#include "server/file_cache.h"
#include "server/fleet.h"
#include "server/shared_store.h"

namespace tunesmith {

// What all the calls to a server share.
struct Hub {
  SharedStore store;
  Fleet fleet;
  FileCache files;
  std::atomic<int64_t> trials_added = 0;
  std::atomic<int64_t> keys_hit = 0;
  std::atomic<int64_t> keys_missed = 0;
};

}  // namespace tunesmith
