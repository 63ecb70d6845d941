#include "tests/cuda/stand_in/memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

namespace stand_in {
namespace {

size_t PageSize() { return sysconf(_SC_PAGESIZE); }
size_t RoundUp(size_t size, size_t multiple) { return (size + multiple - 1) / multiple * multiple; }

}  // namespace

Guarded::Guarded(size_t size) : size_(size), accessible_(RoundUp(size, PageSize())) {
  void* mapping =
      mmap(nullptr, accessible_ + 2 * PageSize(), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) std::abort();
  start_ = static_cast<char*>(mapping) + PageSize();
  data_ = start_ + accessible_ - RoundUp(size, 16);
  mprotect(start_, accessible_, PROT_READ | PROT_WRITE);
  std::memset(start_, 0xff, accessible_);
}

Guarded::~Guarded() { munmap(start_ - PageSize(), accessible_ + 2 * PageSize()); }

bool Guarded::MarginsAreIntact() const {
  const auto intact = [](char byte) { return byte == '\xff'; };
  return std::all_of(start_, data_, intact) &&
         std::all_of(data_ + size_, start_ + accessible_, intact);
}

DeviceMemory::Address DeviceMemory::Allocate(size_t size) {
  if (size > free_) return 0;
  free_ -= size;
  const Address address = next_;
  next_ += RoundUp(size, 256) + (1 << 20);
  allocations_.try_emplace(address, size);
  return address;
}

bool DeviceMemory::Free(Address address) {
  const auto found = allocations_.find(address);
  if (found == allocations_.end()) return false;
  free_ += found->second.size();
  allocations_.erase(found);
  return true;
}

char* DeviceMemory::Find(Address address, size_t size) const {
  const auto found = allocations_.lower_bound(address);
  if (found == allocations_.end() || address - found->first + size > found->second.size())
    return nullptr;
  return found->second.data() + (address - found->first);
}

bool DeviceMemory::MarginsAreIntact(Address address) const {
  return Find(address, 0) == nullptr ||
         allocations_.lower_bound(address)->second.MarginsAreIntact();
}

}  // namespace stand_in
