#include "measure/guarded_buffer.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <new>

#include "support/arithmetic.h"

namespace tunesmith {
namespace {

constexpr char kUnwritten = '\xff';

}  // namespace

GuardedBuffer::GuardedBuffer(int64_t bytes)
    : size_(bytes), page_(sysconf(_SC_PAGESIZE)), accessible_(RoundUp(bytes, page_)) {
  void* mapping = mmap(nullptr, accessible_ + 2 * page_, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
  if (mapping == MAP_FAILED) throw std::bad_alloc();
  mapping_ = static_cast<char*>(mapping);
  data_ = mapping_ + page_ + accessible_ - bytes;
  mprotect(mapping_, page_, PROT_NONE);
  mprotect(data_ + bytes, page_, PROT_NONE);
  std::memset(mapping_ + page_, kUnwritten, accessible_);
}

GuardedBuffer::~GuardedBuffer() { munmap(mapping_, accessible_ + 2 * page_); }

void GuardedBuffer::MakeReadOnly() { mprotect(mapping_ + page_, accessible_, PROT_READ); }

bool GuardedBuffer::Underrun() const {
  return std::any_of(mapping_ + page_, data_, [](char byte) { return byte != kUnwritten; });
}

}  // namespace tunesmith
