#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "compiler/forms/constants.h"
#include "compiler/loops/builder.h"

namespace tunesmith {

// Rewrites a constant operand at compile time. Its buffers are the packed copy, then the original.
struct Packing {
  int operand;
  int64_t bytes;
  Kernel kernel;
};

// A workload under a schedule. The kernel takes packed copies in place of their originals.
struct Program {
  Kernel kernel;
  std::vector<Packing> packings;
  size_t preparation = 0;  // So many of the kernel's first statements pack at run time.
};

// A program under construction. Its first buffers are the workload's operands.
class ProgramBuilder {
 public:
  enum class Temporaries : uint8_t { kWhole, kNone };
  explicit ProgramBuilder(const Workload& workload, Temporaries temporaries = Temporaries::kWhole);

  const Workload& workload() const { return workload_; }
  LoopBuilder& loops() { return loops_; }

  // Has `fill` write a copy of an operand in another order, and returns the buffer that holds it.
  // That happens at compile time if it can, and otherwise first thing, into scratch.
  int Pack(int operand, const Expr& elements,
           const std::function<void(LoopBuilder& loops, int source, int packed)>& fill,
           std::optional<DType> other_type = std::nullopt);

  void Adopt(Packing packing);

  Program Finish() &&;

 private:
  const Workload& workload_;
  LoopBuilder loops_;
  std::vector<Packing> packings_;
  Block preparation_;
};

// The workload as it is defined, one element at a time, with float sums in float64. Every
// candidate is checked against this.
Kernel LowerReference(const Workload& workload, int threads);

}  // namespace tunesmith
