#pragma once

#include <optional>

#include "compiler/loops/builder.h"
#include "compiler/loops/vectorize.h"
#include "compiler/workload/nest.h"
#include "support/target.h"

namespace tunesmith {

// Lowers any nest to parallel loops that run in vectors along one axis.
class VectorNest {
 public:
  struct Options {
    int64_t vectors = 1;  // In each step of the innermost loop.
    int64_t tasks = 1;
  };

  VectorNest(Nest nest, const Target& target);

  double EstimateCycles(const Options& options) const;
  Options BestOptions() const;
  void Lower(LoopBuilder& loops, const Options& options) const;

 private:
  double SerialCycles(int64_t vectors) const;
  int64_t Items(int64_t vectors) const;
  void LowerAcrossPoints(LoopBuilder& loops, const Options& options) const;
  void LowerOpenTail(LoopBuilder& loops, const Bindings& point, int64_t step) const;
  std::vector<int> TailWidths(int64_t step) const;
  void LowerStep(LoopBuilder& loops, const Bindings& point, const std::vector<Piece>& pieces) const;
  void LowerPieces(LoopBuilder& loops, const Bindings& point,
                   const std::vector<Piece>& pieces) const;
  void LowerAlongReduction(LoopBuilder& loops, const Bindings& point, int64_t vectors) const;

  Nest nest_;  // Without the vector axis.
  Axis vector_axis_;
  bool along_reduction_ = false;
  std::optional<Axis> woven_;  // A short axis within that one, whose points share its vectors.
  Target target_;
  int lanes_;
  double term_cycles_ = 0;
  double value_cycles_ = 0;
};

// Covers `total` points with a loop over chunks of `size`, and then a shorter chunk if any is left.
void ForChunks(LoopBuilder& loops, std::string_view name, int64_t total, int64_t size,
               const std::function<void(const Expr& first, int64_t count)>& body);

void ForVectors(LoopBuilder& loops, int64_t total, int lanes,
                const std::function<void(const Piece&)>& body);

Expr ReduceLanes(Reducer reducer, const Expr& vector);
Expr AnyLane(const Expr& mask);

// Writes the results for a vector of points along `axis`, given their reduction's `total`, if any.
void StoreResults(LoopBuilder& loops, const Nest& nest, const Expr& axis, const Piece& piece,
                  Bindings point, const Expr& total);

// Prefetches what StoreResults would write, and read beside it, for `count` points along `axis`.
void PrefetchResults(LoopBuilder& loops, const Nest& nest, const Expr& axis, const Expr& start,
                     int64_t count, const Bindings& point);

}  // namespace tunesmith
