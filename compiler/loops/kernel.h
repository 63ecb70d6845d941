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
};

// Independent tasks, then a barrier. It stands only at the top of a kernel, and its body sees no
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
  int buffer;
  Expr index;
};

struct Statement : std::variant<For, Parallel, If, Let, Assign, Write, Prefetch> {
  using variant::variant;

  template <typename Visitor>
  decltype(auto) Visit(Visitor&& visitor) const {
    return std::visit(std::forward<Visitor>(visitor), static_cast<const variant&>(*this));
  }
};

struct KernelBuffer {
  DType dtype;
  Expr scratch_offset;  // In bytes. Undefined for a buffer that the caller passes.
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
