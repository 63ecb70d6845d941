#pragma once

#include "tests/cuda/stand_in/ptx/warp.h"

namespace stand_in::ptx {

// Each of some lanes wants so many bytes, at the address in a register plus an offset.
struct Access {
  Space space;
  Register address;  // Of 32 bits for shared and local memory.
  int64_t offset;
  uint32_t bytes;
  Mask lanes;
  bool writes;
  std::string_view text;
  uint32_t alignment = bytes;
};

// Where those bytes are on the host. The other lanes get a place that is harmless to read. Throws a
// Fault for an address that is misaligned or out of bounds, and counts bank conflicts.
Lanes<char*> Locate(Warp& warp, const Access& access);

}  // namespace stand_in::ptx
