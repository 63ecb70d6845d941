#pragma once

#include <functional>

#include "compiler/loops/vectorize.h"
#include "compiler/tiles/program.h"
#include "compiler/workload/nest.h"

// The pieces that the GPU's sketches are made of.

namespace tunesmith {

constexpr int64_t kMaxBlockSize = 256;  // Leaves each thread as many registers as it can have.
// A thread adds at most so many float32 terms in one sequence, which is good to about 4e-5.
constexpr int64_t kLongGpuSum = 4096;

inline Expr CeilDiv(const Expr& count, int64_t size) { return (count + (size - 1)) / size; }

// Makes a decision one step smaller. False if it is `least` already.
inline bool Halve(int64_t& value, int64_t least) {
  if (value <= least) return false;
  value /= 2;
  return true;
}

// The vector of some scalars.
Expr VectorOf(const Exprs& scalars);

// Whether `position` is below `count`, where it runs up to the next multiple of `step`.
Expr IsInside(const Expr& position, const Expr& count, int64_t step);

// Axes that are walked in one sequence, with the last in vectors.
class Walk {
 public:
  struct Place {
    Bindings point;  // At its first lane.
    Expr axis;
    Piece piece;

    // `e` at this place, for every lane.
    Expr operator()(const Expr& e, const Bindings& others = {}) const {
      return Vectorize(e, axis, piece, others + point);
    }
  };

  // `lanes` is halved until it divides the last axis. No axes count as one of one point.
  Walk(const Axes& axes, int64_t lanes);

  int64_t lanes() const { return lanes_; }
  const Axis& last() const { return axes_.back(); }
  Expr count() const { return Product(extents_); }  // Of vectors.
  Place At(LoopBuilder& loops, const Expr& position) const;

 private:
  Axes axes_;
  Exprs extents_;
  int64_t lanes_;
};

// Writes a nest's results at `place`, given their reduction's `total`, if any.
void StoreResults(LoopBuilder& loops, const Nest& nest, const Walk::Place& place, Bindings others,
                  const Expr& total);

// Threads of a block that share some work. Their numbers are `spacing` apart. All three sizes are
// powers of two.
struct Team {
  Expr thread;
  int64_t block_size;
  int64_t size;
  int64_t spacing = 1;

  Expr Member() const { return thread / spacing % size; }
  Expr Number() const { return thread / (spacing * size) * spacing + thread % spacing; }

  // Gives every member the reduction of all members' values. The whole block has to take part.
  Expr Reduce(LoopBuilder& loops, Reducer reducer, Expr value) const;

  static double ReduceCycles(int64_t size, int64_t spacing);
};

// Calls `body` with first, first + stride and so on below `count`, where first < stride. All
// but the last go unchecked, so that the loads of `unroll` of them can be under way at once.
void ForEveryNth(LoopBuilder& loops, const Expr& first, int64_t stride, const Expr& count,
                 int64_t unroll, const LoopBuilder::IndexedBody& body);

// A thread's running reduction. A long float sum is kept in float64, or its rounding error would
// grow with it.
class RunningTotal {
 public:
  RunningTotal(LoopBuilder& loops, Reducer reducer, Type type, const Expr& terms);

  void Add(const Expr& term) const;
  Expr Total() const { return Cast(dtype_, total_); }
  Expr TotalOfLanes() const;

 private:
  LoopBuilder& loops_;
  Reducer reducer_;
  DType dtype_;
  Expr total_;
};

// Packs a constant operand at compile time into a dense array over `axes`, of the values of `load`.
// Returns the load of the same element from the copy.
Expr PackDensely(ProgramBuilder& program, const Axes& axes, const Expr& load);

// `load` where `condition` holds. Elsewhere it is its own fill, or zero if it has none.
Expr FilledUnless(const Expr& condition, const Expr& load);

}  // namespace tunesmith
