#include "compiler/tiles/register_tile.h"

#include <algorithm>

#include "compiler/tiles/costs.h"

namespace tunesmith {

RegisterTile::RegisterTile(LoopBuilder& loops, int rows, int vectors, const MicroKernel& kernel)
    : loops_(loops), sums_(rows, Exprs(vectors)) {
  for (Exprs& row : sums_) {
    for (Expr& sum : row) sum = loops.Assignable("sum", Constant(kernel.sums, 0));
  }
}

double RegisterTile::StepCycles(const MicroKernel& kernel, double rows, double vectors) {
  const double loads = rows + vectors;
  return std::max({(rows * (vectors * kernel.instructions + kernel.broadcast) +
                    vectors * kernel.unpacking) /
                       kVectorPipes,
                   kVectorLatency * std::min(kernel.instructions, 1.0) + 0.5, loads / 2}) +
         0.03 * loads;
}

void RegisterTile::Sum(const Depth& depth, const AddTerms& add) {
  Exprs all;
  for (const Exprs& row : sums_) all.insert(all.end(), row.begin(), row.end());
  ReduceInBlocks(loops_, Reducer::kSum, depth, all, add);
}

void RegisterTile::AddOuterProduct(const MicroKernel::Step& step, const Factor& a,
                                   const Factor& b) {
  std::vector<Exprs> columns(sums_[0].size());
  for (int vector = 0; vector < columns.size(); ++vector) {
    for (int k = 0; k < step.depth; ++k) columns[vector].push_back(loops_.Let("b", b(vector, k)));
  }
  for (int row = 0; row < sums_.size(); ++row) {
    Exprs factors(step.depth);
    for (int k = 0; k < step.depth; ++k)
      factors[k] = loops_.Let("a", Broadcast(a(row, k), columns[0][k].lanes()));
    for (int vector = 0; vector < columns.size(); ++vector)
      loops_.Assign(sums_[row][vector], step.add(factors, columns[vector], sums_[row][vector]));
  }
}

void RegisterTile::Update(const std::function<Expr(int, int, const Expr&)>& change) {
  ForEach(
      [&](int row, int vector, const Expr& sum) { loops_.Assign(sum, change(row, vector, sum)); });
}

void RegisterTile::ForEach(const std::function<void(int, int, const Expr&)>& body) const {
  for (int row = 0; row < sums_.size(); ++row) {
    for (int vector = 0; vector < sums_[row].size(); ++vector)
      body(row, vector, sums_[row][vector]);
  }
}

}  // namespace tunesmith
