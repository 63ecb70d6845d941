#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "runtime/pool.h"

namespace tunesmith {

struct CacheSizes {
  int64_t private_bytes;  // Of one core.
  int64_t last_level_bytes;
};

CacheSizes ReadCacheSizes();

// Puts the caches in the state in which a kernel finds them inside its model: each thread has
// just written its share of the activations and is awake, and the weights are as far away as the
// rest of the model's weights push them.
class CacheState {
 public:
  CacheState(runtime::Pool& pool, int threads, const CacheSizes& sizes);

  void Establish(const std::vector<std::string_view>& weights,
                 const std::vector<std::span<char>>& activations, int64_t model_bytes);

 private:
  runtime::Pool& pool_;
  int threads_;
  int attendees_;  // More threads than cores could never be running together.
  int64_t last_level_bytes_;
  std::vector<char> filler_;  // Enough to fill every thread's own caches.
};

}  // namespace tunesmith
