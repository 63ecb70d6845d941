#pragma once

#include <functional>
#include <vector>

#include "compiler/tiles/long_sum.h"
#include "compiler/tiles/micro_kernel.h"

namespace tunesmith {

// A block of a matrix product's sums that stays in vector registers while the depth runs.
class RegisterTile {
 public:
  static constexpr int64_t kMaxRows = 14;

  RegisterTile(LoopBuilder& loops, int rows, int vectors, const MicroKernel& kernel);

  // Whether a tile leaves registers for a step's vectors of `b`, and for one row's elements of `a`.
  static bool Fits(const MicroKernel& kernel, int64_t rows, int64_t vectors, int registers);

  // Of one step, with its operands in the nearest cache.
  static double StepCycles(const MicroKernel& kernel, double rows, double vectors);

  // Runs over the depth, whose steps `add` takes with the next function.
  void Sum(const Depth& depth, const AddTerms& add);

  // One of the kernel's steps: sum(row, vector) += a(row, k) * b(vector, k), for each k of the
  // step.
  using Factor = std::function<Expr(int index, int k)>;
  void AddOuterProduct(const MicroKernel::Step& step, const Factor& a, const Factor& b);

  void Update(const std::function<Expr(int row, int vector, const Expr& sum)>& change);
  void ForEach(const std::function<void(int row, int vector, const Expr& sum)>& body) const;

 private:
  void AddToPairs(const MicroKernel::Step& step, const Factor& a,
                  const std::vector<Exprs>& columns);
  void PartPairs();

  LoopBuilder& loops_;
  int rows_;
  bool pairs_rows_;
  // By row and vector. While rows are paired, the first has the left half of both, and the second
  // the right half. An odd last row pairs with itself.
  std::vector<Exprs> sums_;
};

}  // namespace tunesmith
