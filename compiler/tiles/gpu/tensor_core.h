#pragma once

#include <optional>

#include "compiler/loops/builder.h"
#include "support/numerics.h"
#include "support/target.h"

// The micro-kernel of tensor cores. A step is a warp's product of 16 rows by 8 columns over 32
// bytes of depth. Thread 4g + t of the warp holds:
//
//   of `a`, four words: word t of the first 16 bytes of rows g and g + 8, then of the second 16;
//   of `b`, two words:  word t of the first and of the second 16 bytes of column g;
//   four sums:          columns 2t and 2t + 1 of row g, then of row g + 8.

namespace tunesmith {

struct TensorCore {
  static constexpr int64_t kRows = 16;
  static constexpr int64_t kColumns = 8;
  static constexpr int64_t kDepthBytes = 32;
  // The hardware rounds float sums towards zero. Over so many steps that comes to about 1e-5.
  static constexpr int64_t kLongestSum = 256;

  // What becomes of the digits of a float32 that TF32 lacks.
  enum class Excess : uint8_t { kNone, kRounded, kMultipliedApart };
  struct Factor {
    DType dtype;  // That the instruction takes, to which the factor converts exactly.
    Excess excess = Excess::kNone;
  };

  Factor a;
  Factor b;

  DType sums() const { return IsFloat(a.dtype) ? DType::kF32 : DType::kI32; }
  int64_t depth() const { return kDepthBytes / SizeOf(a.dtype); }
  int64_t products() const;                  // In each step.
  double Cycles(const GpuModel& gpu) const;  // Of a step, on one of the four schedulers.
};

// For factors that are stored as `a` and `b`, if the GPU has any.
std::optional<TensorCore> TensorCoreFor(DType sums, DType a, DType b, const Numerics& numerics,
                                        const GpuModel& gpu);

// A warp's sums, for some of the steps' rows by some of their columns.
class WarpTile {
 public:
  WarpTile(LoopBuilder& loops, const TensorCore& core, int64_t rows, int64_t columns);

  // One step, with the words of each 16 rows and of each 8 columns.
  void Add(const Exprs& a, const Exprs& b) const;
  // Four for each 16 rows and 8 columns. The columns come within the rows.
  Exprs Totals() const;

 private:
  LoopBuilder& loops_;
  TensorCore core_;
  Exprs sums_;
  Exprs corrections_;  // The products with the excess digits.
};

// Rows of 2, 4, 8 or more chunks of 16 bytes in shared memory. The chunks of each row are permuted,
// so that neither 8 neighbours nor the same chunk of 8 rows share a bank.
class SwizzledRows {
 public:
  static constexpr int64_t kChunkBytes = 16;

  SwizzledRows(LoopBuilder& loops, DType dtype, int64_t rows, int64_t chunks);

  int buffer() const { return buffer_; }
  // Of a chunk's first element in the row `eights + row`. The first is a multiple of 8.
  Expr IndexOf(const Expr& eights, const Expr& row, const Expr& chunk) const;

  // A warp's words of one step, for the `count` rows from `eights` on: as `a`, and as columns of
  // `b`. The count is a multiple of 16.
  Exprs AsFirstFactor(const Expr& eights, int64_t count, const Expr& step, const Expr& lane) const;
  Exprs AsSecondFactor(const Expr& eights, int64_t count, const Expr& step, const Expr& lane) const;

 private:
  LoopBuilder& loops_;
  int64_t chunks_;
  int64_t chunk_elements_;
  int buffer_;
};

}  // namespace tunesmith
