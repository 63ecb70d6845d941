#pragma once

#include <cstdint>

namespace tunesmith {

// Memory that ends at an inaccessible page, and has another before it. It starts out with every
// bit set, which is NaN in any float type.
class GuardedBuffer {
 public:
  explicit GuardedBuffer(int64_t bytes);
  GuardedBuffer(const GuardedBuffer&) = delete;
  GuardedBuffer& operator=(const GuardedBuffer&) = delete;
  ~GuardedBuffer();

  char* data() const { return data_; }
  int64_t size() const { return size_; }

  void MakeReadOnly();

  // Whether anything was written between the page before the buffer and its start.
  bool Underrun() const;

 private:
  int64_t size_;
  int64_t page_;
  int64_t accessible_;
  char* mapping_;
  char* data_;
};

}  // namespace tunesmith
