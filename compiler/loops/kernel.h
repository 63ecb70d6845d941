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

// A grid of a GPU's thread blocks, which starts when the launch before it has ended. It stands
// at the top of a kernel, or in branches there, and sees only the kernel's sizes.
struct Launch {
  Expr block;
  Expr thread;
  Expr blocks = 1;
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

// Introduces a variable with `sums` plus a product of matrices, which a warp's tensor cores form.
// `a` is 16 rows by 32 bytes, in four words of each thread, and `b` is 32 bytes by 8 columns, in
// two. tiles/gpu/tensor_core.h says who holds what. Factors of float32 count as TF32.
struct Mma {
  Expr variable;
  Expr sums;
  Expr a;
  Expr b;
  DType a_type;
  DType b_type;
};

// Introduces a variable with a word of each of 1, 2 or 4 matrices in shared memory, of 8 rows by 16
// bytes. Thread 8m + r of the warp gives the `index` of row r of matrix m, and thread 4r + w
// receives word w of row r. A transposed matrix has elements of 16 bits.
struct LoadMatrices {
  Expr variable;
  int buffer;
  Expr index;
  bool transposed;
};

// Closes a group of the thread's asynchronous writes, and waits until no more than the latest
// `pending` groups are under way.
struct AwaitWrites {
  int64_t pending;
};

// Introduces a variable that is true for the last of `count` threads to arrive at one of the
// launch's counters. That thread sees what the others wrote or saw before.
struct Arrive {
  Expr variable;
  Expr counter;
  int64_t count;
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
  bool asynchronous = false;  // To shared memory, at any time until it is awaited.
};

// A hint that an element will be read soon. It may lie outside the buffer.
struct Prefetch {
  enum class Into : uint8_t { kNearestCache, kSecondCache };

  int buffer;
  Expr index;
  Into into;
};

struct Statement : std::variant<For, Parallel, Launch, Barrier, Exchange, Mma, LoadMatrices,
                                AwaitWrites, Arrive, If, Let, Assign, Write, Prefetch> {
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
