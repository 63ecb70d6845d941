#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "runtime/pool.h"

namespace tunesmith {

struct CacheSizes {
  int64_t private_bytes;  // Of one core.
  int64_t last_level_bytes;
};

CacheSizes ReadCacheSizes();

// Puts the caches in the state in which a kernel finds them inside its model: the inputs fresh,
// and the weights as far away as the rest of the model's weights push them.
class CacheState {
 public:
  CacheState(runtime::Pool& pool, int threads, const CacheSizes& sizes);

  void Establish(const std::vector<std::string_view>& weights,
                 const std::vector<std::string_view>& inputs, int64_t model_bytes);

 private:
  // Has each thread read its share of `bytes`.
  void Read(std::string_view bytes);

  runtime::Pool& pool_;
  int threads_;
  int64_t last_level_bytes_;
  std::vector<char> filler_;  // Enough to fill every thread's own caches.
};

}  // namespace tunesmith
