#pragma once

#include "compiler/tiles/gpu/coded/panels.h"
#include "compiler/tiles/gpu/tensor_core.h"
#include "compiler/tiles/gpu/threads.h"

namespace tunesmith {

struct CodedTiling {
  int64_t tensor_cores;
  int64_t threads;  // In a block.
  int64_t team;     // The threads that divide a column's depth.
  int64_t rows;     // Of a block. All its warps have the same.
  int64_t panels;   // Of a team.
  int64_t unroll;

  int64_t columns() const { return threads / team * panels; }  // Of a block.
  int64_t team_warps() const {
    return std::max<int64_t>(1, team * CodedPanels::kWidth / kWarpSize);
  }
};

// What a block's main loop is given.
struct CodedBlock {
  LoopBuilder& loops;
  const CodedProduct& form;
  const CodedTiling& tiling;
  const CodedPanels& weights;
  Expr thread;
  Exprs panels;  // The thread's.
  // The point of the product's rows for one of the block's. Those past the last repeat it.
  std::function<Bindings(const Expr& row)> point_of;
  // Takes a warp's totals for a row, and for some columns of one of the thread's panels.
  std::function<void(const Expr& row, size_t panel, const Expr& within, const Expr& totals)> finish;
};

// A thread has a column of each of its panels, and all the rows.
void SumInRegisters(const CodedBlock& block);

// A warp has its panels whole. It takes the depth in steps of this, each within one block.
constexpr int64_t kCodedTensorStep = 32;
void SumOnTensorCores(const CodedBlock& block, const TensorCore& core);
std::optional<TensorCore> TensorCoreFor(const CodedProduct& form, const GpuModel& gpu);

// A product whose weights stay codes until they are in registers.
void LowerCodedProduct(ProgramBuilder& program, const CodedProduct& form, const GpuModel& gpu,
                       const CodedTiling& tiling);

}  // namespace tunesmith
