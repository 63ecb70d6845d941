#pragma once

#include <cstdint>

namespace tunesmith::runtime {

// A list within a block of bytes that can be moved as a whole.
template <typename T>
struct List {
  int64_t offset = 0;
  int64_t size = 0;
};

template <typename T>
struct View {
  const T* data;
  int64_t size;

  View(const void* block, List<T> list)
      : data(reinterpret_cast<const T*>(static_cast<const char*>(block) + list.offset)),
        size(list.size) {}

  const T* begin() const { return data; }
  const T* end() const { return data + size; }
  const T& operator[](int64_t index) const { return data[index]; }
};

}  // namespace tunesmith::runtime
