#pragma once

#include <cstddef>

#include "support/job.h"

namespace tunesmith {

// Machine code in executable memory.
class LoadedCode {
 public:
  explicit LoadedCode(const MachineCode& code);
  LoadedCode(const LoadedCode&) = delete;
  LoadedCode& operator=(const LoadedCode&) = delete;
  ~LoadedCode();

  template <typename Argument>
  void operator()(const Argument& argument) const {
    reinterpret_cast<void (*)(const Argument*)>(memory_ + entry_)(&argument);
  }

 private:
  char* memory_;
  size_t size_;
  int64_t entry_;
};

}  // namespace tunesmith
