#include "compiler/tiles/register_tile.h"

#include <algorithm>

#include "compiler/tiles/costs.h"

namespace tunesmith {

RegisterTile::RegisterTile(LoopBuilder& loops, int rows, int vectors, const MicroKernel& kernel)
    : loops_(loops), kernel_(kernel), sums_(rows, Exprs(vectors)) {
  for (Exprs& row : sums_) {
    for (Expr& sum : row) sum = loops.Assignable("sum", Constant(kernel.sums, 0));
  }
}

double RegisterTile::StepCycles(const MicroKernel& kernel, double rows, double vectors) {
  const double loads = rows + vectors;
  return std::max({rows * vectors * kernel.instructions / kVectorPipes, kVectorLatency + 0.5,
                   loads / 2}) +
         0.03 * loads;
}

void RegisterTile::Sum(const Depth& depth, const AddTerms& add) {
  Exprs all;
  for (const Exprs& row : sums_) all.insert(all.end(), row.begin(), row.end());
  ReduceInBlocks(loops_, Reducer::kSum, depth, all, add);
}

void RegisterTile::AddOuterProduct(const std::function<Expr(int)>& a,
                                   const std::function<Expr(int)>& b) {
  Exprs columns(sums_[0].size());
  for (int vector = 0; vector < columns.size(); ++vector)
    columns[vector] = loops_.Let("b", b(vector));
  for (int row = 0; row < sums_.size(); ++row) {
    const Expr factor = loops_.Let("a", Broadcast(a(row), columns[0].lanes()));
    for (int vector = 0; vector < columns.size(); ++vector) {
      loops_.Assign(sums_[row][vector], kernel_.step(factor, columns[vector], sums_[row][vector]));
    }
  }
}

void RegisterTile::ForEach(const std::function<void(int, int, const Expr&)>& body) const {
  for (int row = 0; row < sums_.size(); ++row) {
    for (int vector = 0; vector < sums_[row].size(); ++vector)
      body(row, vector, sums_[row][vector]);
  }
}

}  // namespace tunesmith
