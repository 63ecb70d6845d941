#pragma once

#include <cstddef>
#include <map>

namespace stand_in {

// Memory between two inaccessible pages, aligned to no more than 16 bytes so that it ends close to
// the second. Every bit starts out set.
class Guarded {
 public:
  explicit Guarded(size_t size);
  Guarded(const Guarded&) = delete;
  Guarded& operator=(const Guarded&) = delete;
  ~Guarded();

  char* data() const { return data_; }
  size_t size() const { return size_; }

  // Whether the bytes just outside it, which no page protects, are as they were.
  bool MarginsAreIntact() const;

 private:
  size_t size_;
  size_t accessible_;
  char* start_;
  char* data_;
};

// One device's memory. Its addresses are none that the host could read through, and none is ever
// used twice.
class DeviceMemory {
 public:
  using Address = unsigned long long;

  DeviceMemory(int device, size_t capacity) : next_((device + 1ULL) << 50), free_(capacity) {}

  Address Allocate(size_t size);  // Zero when it is full.
  bool Free(Address address);

  // Null unless all of so many bytes lie in one allocation.
  char* Find(Address address, size_t size) const;

  bool MarginsAreIntact(Address address) const;
  size_t allocations() const { return allocations_.size(); }

 private:
  Address next_;
  size_t free_;
  std::map<Address, Guarded, std::greater<>> allocations_;
};

}  // namespace stand_in
