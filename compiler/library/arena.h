#pragma once

#include <cstdint>
#include <map>

namespace tunesmith {

// Hands out offsets in one block of memory, and reuses those that are given back.
class Arena {
 public:
  int64_t Allocate(int64_t bytes);
  void Release(int64_t offset);

  int64_t size() const { return size_; }

 private:
  std::map<int64_t, int64_t> used_;  // Sizes by offset.
  std::map<int64_t, int64_t> free_;
  int64_t size_ = 0;
};

}  // namespace tunesmith
