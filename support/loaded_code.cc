#include "support/loaded_code.h"

#include <sys/mman.h>

#include <algorithm>
#include <new>

namespace tunesmith {

LoadedCode::LoadedCode(const MachineCode& code) : size_(code.bytes.size()), entry_(code.entry) {
  Check(entry_ >= 0 && entry_ < size_, "machine code has its entry outside itself");
  void* memory = mmap(nullptr, size_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) throw std::bad_alloc();
  memory_ = static_cast<char*>(memory);
  std::ranges::copy(code.bytes, memory_);
  __builtin___clear_cache(memory_, memory_ + size_);
  if (mprotect(memory_, size_, PROT_READ | PROT_EXEC) != 0) {
    const std::string cause = SystemError();
    munmap(memory_, size_);
    Fail(Status::kUnavailable, "this system does not let generated code run: {}", cause);
  }
}

LoadedCode::~LoadedCode() { munmap(memory_, size_); }

}  // namespace tunesmith
