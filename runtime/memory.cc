#include "runtime/memory.h"

#include <sys/mman.h>

#include <algorithm>

namespace tunesmith::runtime {

// Past any address space, and far from overflow.
constexpr int64_t kMaxBytes = int64_t{1} << 56;

bool Pages::Reserve(int64_t bytes) {
  if (data_ != nullptr && bytes <= capacity_) return true;
  // What has grown once is likely to go on, as a decoder's cache does with each token.
  const int64_t roomy = capacity_ + capacity_ / 4;
  Release();
  if (bytes < 0 || bytes > kMaxBytes) return false;
  bytes = std::max(bytes, roomy);
  constexpr int64_t kHugePage = 2 << 20;
  const int64_t alignment = bytes >= kHugePage / 4 ? kHugePage : 4096;
  const int64_t capacity = (bytes + alignment - 1) / alignment * alignment;
  void* mapping = mmap(nullptr, capacity + alignment, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) return false;

  mapping_ = mapping;
  mapped_bytes_ = capacity + alignment;
  capacity_ = capacity;
  data_ = static_cast<char*>(mapping) + (-reinterpret_cast<uintptr_t>(mapping) & (alignment - 1));
  if (alignment == kHugePage) madvise(data_, capacity, MADV_HUGEPAGE);
  return true;
}

bool Pages::Grow(int64_t bytes) {
  if (data_ != nullptr && bytes <= capacity_) return true;
  Pages larger;
  if (!larger.Reserve(std::max(bytes, 2 * capacity_))) return false;
  std::copy_n(data_, capacity_, larger.data_);
  Swap(larger);
  return true;
}

void Pages::Swap(Pages& other) {
  std::swap(data_, other.data_);
  std::swap(capacity_, other.capacity_);
  std::swap(mapping_, other.mapping_);
  std::swap(mapped_bytes_, other.mapped_bytes_);
}

void Pages::Release() {
  if (mapping_ != nullptr) munmap(mapping_, mapped_bytes_);
  data_ = nullptr;
  mapping_ = nullptr;
  capacity_ = mapped_bytes_ = 0;
}

}  // namespace tunesmith::runtime
