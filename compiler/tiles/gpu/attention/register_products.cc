// Attention's products on the ordinary cores. Both read vectors along their depth, so the factors
// lie in shared memory as they do in their tensors.

#include <span>

#include "compiler/tiles/gpu/attention/warp_products.h"
#include "compiler/tiles/register_tile.h"

namespace tunesmith {
namespace {

constexpr int kStep = 4;
constexpr int64_t kUnrolledSteps = 2;

class RegisterProducts final : public WarpProducts {
 public:
  // Neighbouring lanes have neighbouring keys, which are in different banks.
  RegisterProducts(LoopBuilder& loops, const AttentionTiling& tiling, const AttentionLayout& layout,
                   const WarpFactors& factors)
      : loops_(loops), factors_(factors), warp_keys_(tiling.warp_keys()) {
    const Expr row = loops.Let("row", factors.first_row + factors.lane / tiling.lanes);
    const Expr member = loops.Let("member", factors.lane % tiling.lanes);
    for (int64_t done = 0; done < tiling.warp_rows(); done += kWarpSize / tiling.lanes)
      share_.rows.push_back(row + done);
    for (int64_t done = 0; done < warp_keys_; done += tiling.lanes)
      share_.keys.push_back(factors.first_key + member + done);
    for (int64_t done = 0; done < layout.values.width; done += tiling.lanes * layout.vector)
      share_.columns.push_back({member * layout.vector + done, layout.vector});
  }

  const Share& share() const override { return share_; }

  ByRow Scores() const override {
    const auto keys = [&](const Expr& depth) {
      ByRow steps(kStep);
      for (const Expr& key : share_.keys) {
        const Expr vector = loops_.Let("key", factors_.keys.Read(key, {depth, kStep}));
        for (int k = 0; k < kStep; ++k) steps[k].push_back(Lanes(vector, k, 1));
      }
      return steps;
    };
    return Multiply(factors_.queries, 0, factors_.queries.shape().width, share_.keys.size(), 1,
                    keys);
  }

  void SetWeights(const ByRow& weights) override {
    const SharedMatrix& shared = factors_.weights;
    for (size_t row = 0; row < share_.rows.size(); ++row) {
      for (size_t key = 0; key < share_.keys.size(); ++key) {
        loops_.Store(shared.buffer(), shared.IndexOf(share_.rows[row], share_.keys[key]),
                     weights[row][key]);
      }
    }
  }

  ByRow Totals(size_t first, size_t count) const override {
    const auto values = [&](const Expr& key) {
      ByRow steps(kStep);
      for (int k = 0; k < kStep; ++k) {
        for (const Piece& piece : std::span(share_.columns).subspan(first, count))
          steps[k].push_back(factors_.values.Read(key + k, piece));
      }
      return steps;
    };
    return Multiply(factors_.weights, factors_.first_key, warp_keys_, count,
                    share_.columns[0].lanes, values);
  }

 private:
  // `right` gives the second factor's vectors for each of the next places along the depth.
  ByRow Multiply(const SharedMatrix& left, const Expr& first, int64_t depth, size_t vectors,
                 int lanes, const std::function<ByRow(const Expr& place)>& right) const {
    const MicroKernel kernel = FusedMultiplyAdd(left.shape().dtype, lanes);
    RegisterTile sums(loops_, static_cast<int>(share_.rows.size()), static_cast<int>(vectors),
                      kernel);
    loops_.UnrolledFor("step", depth / kStep, kUnrolledSteps, [&](const Expr& step) {
      const Expr place = first + step * kStep;
      Exprs a;
      for (const Expr& row : share_.rows)
        a.push_back(loops_.Let("a", left.Read(row, {place, kStep})));
      const ByRow b = right(place);
      for (int k = 0; k < kStep; ++k) {
        sums.AddOuterProduct(
            kernel.steps[0], [&](int row, int) { return Lanes(a[row], k, 1); },
            [&](int vector, int) { return b[k][vector]; });
      }
    });
    ByRow results(share_.rows.size());
    sums.ForEach([&](int row, int, const Expr& sum) { results[row].push_back(sum); });
    return results;
  }

  LoopBuilder& loops_;
  WarpFactors factors_;
  int64_t warp_keys_;
  Share share_;
};

}  // namespace

std::unique_ptr<WarpProducts> InRegisterTiles(LoopBuilder& loops, const AttentionTiling& tiling,
                                              const AttentionLayout& layout,
                                              const WarpFactors& factors) {
  return std::make_unique<RegisterProducts>(loops, tiling, layout, factors);
}

}  // namespace tunesmith
