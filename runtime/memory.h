#pragma once

#include <cstdint>
#include <cstdlib>
#include <new>

namespace tunesmith::runtime {

// Whole pages, and huge ones where the system offers them.
class Pages {
 public:
  Pages() = default;
  Pages(const Pages&) = delete;
  Pages& operator=(const Pages&) = delete;
  ~Pages() { Release(); }

  // Makes room for `bytes`, losing the contents if it has to grow. False when out of memory.
  bool Reserve(int64_t bytes);
  // The same, but keeps the contents, and leaves room to grow again.
  bool Grow(int64_t bytes);
  void Swap(Pages& other);

  char* data() const { return data_; }
  bool Contains(const void* address) const {
    return reinterpret_cast<uintptr_t>(address) - reinterpret_cast<uintptr_t>(mapping_) <
           static_cast<uintptr_t>(mapped_bytes_);
  }

 private:
  void Release();

  char* data_ = nullptr;
  int64_t capacity_ = 0;
  void* mapping_ = nullptr;
  int64_t mapped_bytes_ = 0;
};

// An object on the heap, without libstdc++'s operator new. Null when out of memory.
template <typename T>
T* New() {
  void* memory = aligned_alloc(alignof(T), sizeof(T));
  return memory != nullptr ? new (memory) T() : nullptr;
}

template <typename T>
void Delete(T* object) {
  if (object != nullptr) object->~T();
  free(object);
}

// A fixed number of objects on the heap.
template <typename T>
class Array {
 public:
  Array() = default;
  Array(const Array&) = delete;
  Array& operator=(const Array&) = delete;
  ~Array() {
    for (T& element : *this) element.~T();
    free(static_cast<void*>(data_));
  }

  // Called once. False when out of memory.
  bool Allocate(int64_t size) {
    data_ = static_cast<T*>(aligned_alloc(alignof(T), (size + 1) * sizeof(T)));
    if (data_ == nullptr) return false;
    for (; size_ < size; ++size_) new (static_cast<void*>(data_ + size_)) T();
    return true;
  }

  T& operator[](int64_t index) const { return data_[index]; }
  T* begin() const { return data_; }
  T* end() const { return data_ + size_; }
  int64_t size() const { return size_; }

 private:
  T* data_ = nullptr;
  int64_t size_ = 0;
};

}  // namespace tunesmith::runtime
