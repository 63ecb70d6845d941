#include "tests/cuda/stand_in/ptx/write_log.h"

#include <algorithm>
#include <utility>

namespace stand_in::ptx {

void WriteLog::Record(uint64_t address, uint32_t bytes, Writer writer) {
  std::fill_n(&PageOf(address)[address % kPageBytes], bytes, writer);
  first_ = std::min(first_, address);
  end_ = std::max(end_, address + bytes);
}

void WriteLog::Merge(Writer first, int count, Writer to) {
  for (auto& [number, page] : pages_) {
    for (Writer& writer : page) writer = writer >= first && writer < first + count ? to : writer;
  }
}

void WriteLog::Clear() {
  for (auto& [number, page] : pages_) {
    if (MayCover(number * kPageBytes, (number + 1) * kPageBytes)) page.fill(kNobody);
  }
  first_ = ~0ULL;
  end_ = 0;
}

WriteLog::Page& WriteLog::PageOf(uint64_t address) {
  const uint64_t number = address / kPageBytes;
  if (std::exchange(recent_number_, number) != number) recent_ = &pages_[number];
  return *recent_;
}

}  // namespace stand_in::ptx
