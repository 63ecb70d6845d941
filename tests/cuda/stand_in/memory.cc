#include "tests/cuda/stand_in/memory.h"

namespace stand_in {

DeviceMemory::Address DeviceMemory::Allocate(size_t size) {
  if (size > free_) return 0;
  free_ -= size;
  const Address address = next_;
  next_ += size / 256 * 256 + (1 << 20);
  allocations_.try_emplace(address, size, '\xff');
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

}  // namespace stand_in
