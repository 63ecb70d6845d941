#pragma once

#include <cstddef>
#include <map>
#include <vector>

namespace stand_in {

// One device's memory. Its addresses are none that the host could read through, and none is ever
// used twice. Every bit starts out set.
class DeviceMemory {
 public:
  using Address = unsigned long long;

  DeviceMemory(int device, size_t capacity) : next_((device + 1ULL) << 50), free_(capacity) {}

  Address Allocate(size_t size);  // Zero when it is full.
  bool Free(Address address);

  // Null unless all of so many bytes lie in one allocation.
  char* Find(Address address, size_t size) const;

  size_t allocations() const { return allocations_.size(); }

 private:
  Address next_;
  size_t free_;
  mutable std::map<Address, std::vector<char>, std::greater<>> allocations_;
};

}  // namespace stand_in
