#include "compiler/tiles/register_tile.h"

#include <algorithm>
#include <cmath>

#include "compiler/tiles/costs.h"

namespace tunesmith {

namespace {

// Two scalars of 64 bits, as one vector of int32.
Expr Joined(const Expr& low, const Expr& high) {
  return Regroup(DType::kI32, Select(Equal(Ramp(0, 1, 2), 0), low, high));
}

}  // namespace

RegisterTile::RegisterTile(LoopBuilder& loops, int rows, int vectors, const MicroKernel& kernel)
    : loops_(loops),
      rows_(rows),
      pairs_rows_(kernel.pairs_rows),
      sums_(pairs_rows_ ? rows + rows % 2 : rows, Exprs(vectors)) {
  for (Exprs& row : sums_) {
    for (Expr& sum : row) sum = loops.Assignable("sum", Constant(kernel.sums, 0));
  }
}

bool RegisterTile::Fits(const MicroKernel& kernel, int64_t rows, int64_t vectors, int registers) {
  if (kernel.pairs_rows) return (rows + rows % 2 + 2) * vectors + 2 <= registers;
  return rows * vectors + kernel.steps[0].depth * (vectors + 1) + kernel.spare_registers <=
         registers;
}

double RegisterTile::StepCycles(const MicroKernel& kernel, double rows, double vectors) {
  if (kernel.pairs_rows) rows = 2 * std::ceil(rows / 2);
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
  if (pairs_rows_) PartPairs();
}

void RegisterTile::AddOuterProduct(const MicroKernel::Step& step, const Factor& a,
                                   const Factor& b) {
  std::vector<Exprs> columns(sums_[0].size());
  for (int vector = 0; vector < columns.size(); ++vector) {
    for (int k = 0; k < step.depth; ++k) columns[vector].push_back(loops_.Let("b", b(vector, k)));
  }
  if (pairs_rows_) return AddToPairs(step, a, columns);
  for (int row = 0; row < sums_.size(); ++row) {
    Exprs factors(step.depth);
    for (int k = 0; k < step.depth; ++k)
      factors[k] = loops_.Let("a", Broadcast(a(row, k), columns[0][k].lanes()));
    for (int vector = 0; vector < columns.size(); ++vector)
      loops_.Assign(sums_[row][vector], step.add(factors, columns[vector], sums_[row][vector]));
  }
}

void RegisterTile::AddToPairs(const MicroKernel::Step& step, const Factor& a,
                              const std::vector<Exprs>& columns) {
  const auto factor = [&](int row) { return Regroup(DType::kI64, a(std::min(row, rows_ - 1), 0)); };
  for (int row = 0; row < rows_; row += 2) {
    const Exprs both = {loops_.Let("a", Joined(factor(row), factor(row + 1)))};
    for (int vector = 0; vector < columns.size(); ++vector) {
      for (const int half : {0, 1}) {
        const Expr& sums = sums_[row + half][vector];
        const Exprs two = {Lanes(columns[vector][0], half * sums.lanes(), sums.lanes())};
        loops_.Assign(sums, step.add(both, two, sums));
      }
    }
  }
}

void RegisterTile::PartPairs() {
  for (int row = 0; row < rows_; row += 2) {
    for (int vector = 0; vector < sums_[row].size(); ++vector) {
      const Expr left = Regroup(DType::kI64, sums_[row][vector]);
      const Expr right = Regroup(DType::kI64, sums_[row + 1][vector]);
      for (const int half : {0, 1}) {
        sums_[row + half][vector] =
            loops_.Assignable("sum", Joined(Lanes(left, half, 1), Lanes(right, half, 1)));
      }
    }
  }
  sums_.resize(rows_);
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
