#pragma once

#include <cstddef>
#include <functional>

namespace tunesmith {

// Calls `body` with every index below `count`, on up to `threads` threads. The first exception
// stops the rest and is thrown again here.
void ForEachInParallel(size_t count, int threads, const std::function<void(size_t)>& body);

}  // namespace tunesmith
