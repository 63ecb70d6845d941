#pragma once

#include <array>
#include <cstdint>
#include <unordered_map>

namespace stand_in::ptx {

// Who last wrote each byte of an address space, since the log was cleared.
class WriteLog {
 public:
  using Writer = uint16_t;
  static constexpr Writer kNobody = 0;

  // An access is aligned, so it never straddles the log's pages.
  void Record(uint64_t address, uint32_t bytes, Writer writer);
  const Writer* WritersFrom(uint64_t address) { return &PageOf(address)[address % kPageBytes]; }

  // False is certain, and quick.
  bool MayCover(uint64_t first, uint64_t end) const { return first < end_ && first_ < end; }

  // Credits `to` with the writes of `count` writers, from `first` on.
  void Merge(Writer first, int count, Writer to);
  void Clear();

 private:
  static constexpr uint64_t kPageBytes = 1024;
  using Page = std::array<Writer, kPageBytes>;

  Page& PageOf(uint64_t address);

  std::unordered_map<uint64_t, Page> pages_;
  uint64_t recent_number_ = ~0ULL;
  Page* recent_ = nullptr;
  uint64_t first_ = ~0ULL;
  uint64_t end_ = 0;
};

}  // namespace stand_in::ptx
