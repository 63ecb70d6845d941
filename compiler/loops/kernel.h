#pragma once

#include <string>
#include <variant>
#include <vector>

#include "compiler/expr/analysis.h"

namespace tunesmith {

struct Statement;
using Block = std::vector<Statement>;

struct For {
  Expr variable;
  Expr begin;
  Expr end;
  Block body;
  int64_t unroll = 1;  // Only GPUs take more than one.
};

// Independent tasks, then a barrier. It stands in no loop and no other region, and its body sees no
// variable from outside but the kernel's sizes.
struct Parallel {
  Expr variable;
  Expr count;
  Block body;
  // If defined, a number below `workers` that no two running tasks share. It can pick scratch
  // memory.
  Expr worker;
  int workers = 0;
};

// A grid of a GPU's thread blocks, which starts when the launch before it has ended. It
// stands only at the top of a kernel, and sees only the kernel's sizes.
struct Launch {
  Expr block;
  Expr thread;
  int64_t blocks = 1;
  int64_t threads = 0;   // In each block. Whole warps.
  int64_t resident = 1;  // Registers are rationed so that this many blocks fit a multiprocessor.
  int64_t shared_bytes = 0;
  Block body;
};

constexpr int64_t kWarpSize = 32;

// Waits for every thread of the block, and then sees what they wrote. On a CPU a thread is a block
// of its own, so all that this does is keep accesses to memory on their side of it.
struct Barrier {};

// Introduces a variable with the `value` of the thread whose number differs in the bits of `mask`.
// The whole warp has to take part.
struct Exchange {
  Expr variable;
  Expr value;
  int64_t mask;
};

struct If {
  Expr condition;
  Block then;
  Block otherwise;
};

// Introduces a variable for the rest of the block.
struct Let {
  Expr variable;
  Expr value;
  bool assignable = false;
};

struct Assign {
  Expr variable;
  Expr value;
};

struct Write {
  int buffer;
  Expr index;
  Expr value;
};

// A hint that an element will be read soon. It may lie outside the buffer.
struct Prefetch {
  enum class Into : uint8_t { kNearestCache, kSecondCache };

  int buffer;
  Expr index;
  Into into;
};

struct Statement
    : std::variant<For, Parallel, Launch, Barrier, Exchange, If, Let, Assign, Write, Prefetch> {
  using variant::variant;

  template <typename Visitor>
  decltype(auto) Visit(Visitor&& visitor) const {
    return std::visit(std::forward<Visitor>(visitor), static_cast<const variant&>(*this));
  }
};

struct KernelBuffer {
  enum class Space : uint8_t { kArgument, kScratch, kShared };

  DType dtype;
  Space space = Space::kArgument;
  Expr offset;            // In bytes, within the scratch or a block's shared memory.
  int64_t alignment = 1;  // Of its address, on a GPU.
};

// Code with every choice made. Emitters only translate it.
struct Kernel {
  std::vector<KernelBuffer> buffers;  // The arguments come first.
  Exprs sizes;                        // Variables that the caller gives values to.
  Expr scratch_bytes = 0;
  Block body;
};

std::string ToString(const Kernel& kernel);

// Reports a bug unless types agree and every variable and buffer is in scope where it is used.
void Verify(const Kernel& kernel);

}  // namespace tunesmith
