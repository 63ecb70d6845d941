#include "runtime/memory.h"

#include <sys/mman.h>

namespace tunesmith::runtime {

bool Pages::Reserve(int64_t bytes) {
  if (data_ != nullptr && bytes <= capacity_) return true;
  Release();

  constexpr int64_t kHugePage = 2 << 20;
  const int64_t alignment = bytes >= kHugePage / 4 ? kHugePage : 1;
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

void Pages::Release() {
  if (mapping_ != nullptr) munmap(mapping_, mapped_bytes_);
  data_ = nullptr;
  mapping_ = nullptr;
  capacity_ = mapped_bytes_ = 0;
}

}  // namespace tunesmith::runtime
