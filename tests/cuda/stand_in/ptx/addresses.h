#pragma once

#include "tests/cuda/stand_in/ptx/warp.h"

namespace stand_in::ptx {

// Each of some lanes wants so many bytes, at the address in a register plus an offset.
struct Access {
  enum Kind : char {
    kRead,
    kReadForWarp,  // Other lanes get the bytes.
    kReadOnly,     // Through a cache that the launch's own writes do not reach.
    kWrite
  };

  Space space;
  Register address;  // Of 32 bits for shared and local memory.
  int64_t offset;
  uint32_t bytes;
  Mask lanes;
  Kind kind;
  std::string_view text;
  uint32_t alignment = bytes;
};

// Where those bytes are on the host. The other lanes get a place that is harmless to read. Throws a
// Fault for an address that is misaligned or out of bounds, and counts bank conflicts.
//
// A read gets poison for the bytes that it is not sure to see: those of shared memory that another
// thread has written since the last barrier, and for kReadOnly those that the launch has written.
// That is no fault, as the compiler may load what it then discards.
Lanes<char*> Locate(Warp& warp, const Access& access);

}  // namespace stand_in::ptx
