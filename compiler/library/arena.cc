#include "compiler/library/arena.h"

#include <algorithm>

#include "runtime/kernel.h"
#include "support/arithmetic.h"

namespace tunesmith {

// Takes the lowest gap that fits, which keeps the memory in use small and so in cache.
int64_t Arena::Allocate(int64_t bytes) {
  bytes = RoundUp(std::max<int64_t>(bytes, 1), runtime::kAlignment);
  const auto gap = std::ranges::find_if(free_, [&](const auto& block) {
    return block.second >= bytes || block.first + block.second == size_;
  });
  int64_t offset = size_;
  if (gap != free_.end()) {
    offset = gap->first;
    if (gap->second > bytes) free_[offset + bytes] = gap->second - bytes;
    free_.erase(gap);
  }
  size_ = std::max(size_, offset + bytes);
  used_[offset] = bytes;
  return offset;
}

void Arena::Release(int64_t offset) {
  auto block = free_.insert(used_.extract(offset)).position;
  const auto joins_next = [&](auto first) {
    const auto next = std::next(first);
    if (next == free_.end() || first->first + first->second != next->first) return;
    first->second += next->second;
    free_.erase(next);
  };
  joins_next(block);
  if (block != free_.begin()) joins_next(std::prev(block));
}

}  // namespace tunesmith
