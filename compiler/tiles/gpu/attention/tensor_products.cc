// Attention's products on tensor cores. A thread's scores lie as the first factor of the next
// product has to, so the weights never leave its registers.

#include "compiler/tiles/gpu/attention/warp_products.h"
#include "compiler/tiles/gpu/threads.h"

namespace tunesmith {
namespace {

using enum DType;

constexpr int64_t kRows = TensorCore::kRows;
constexpr int64_t kColumns = TensorCore::kColumns;

class TensorProducts final : public WarpProducts {
 public:
  TensorProducts(LoopBuilder& loops, const AttentionTiling& tiling, const AttentionLayout& layout,
                 const WarpFactors& factors)
      : loops_(loops),
        cores_(*layout.cores),
        factors_(factors),
        rows_(tiling.warp_rows()),
        keys_(tiling.warp_keys()),

        group_(loops.Let("group", factors.lane / 4)),
        pair_(loops.Let("pair", factors.lane % 4 * 2)) {
    for (int64_t done = 0; done < rows_; done += kRows / 2)
      share_.rows.push_back(factors.first_row + group_ + done);
    for (int64_t key = 0; key < tiling.thread_keys; ++key)
      share_.keys.push_back(factors.first_key + pair_ + (key / 2 * kColumns + key % 2));
    for (int64_t done = 0; done < layout.values.width; done += kColumns)
      share_.columns.push_back({pair_ + done, 2});
  }

  const Share& share() const override { return share_; }

  ByRow Scores() const override {
    constexpr int64_t kUnrolledSteps = 4;
    const Expr& lane = factors_.lane;
    const int64_t depth = cores_.scoring.depth();
    const WarpTile scores(loops_, cores_.scoring, rows_, keys_);
    const int64_t steps = factors_.keys.shape().width / depth;
    loops_.UnrolledFor("step", steps, kUnrolledSteps, [&](const Expr& step) {
      Exprs a;
      for (int64_t done = 0; done < rows_; done += kRows) {
        a.push_back(Matrices(factors_.queries, factors_.first_row + lane % kRows + done,
                             step * depth + lane / kRows * (depth / 2)));
      }
      Exprs b;
      for (int64_t done = 0; done < keys_; done += 2 * kColumns) {
        const Expr key = factors_.first_key + lane / 16 * kColumns + lane % kColumns + done;
        AppendBoth(b, Matrices(factors_.keys, key, step * depth + lane / 8 % 2 * (depth / 2)));
      }
      scores.Add(a, b);
    });
    return Cut(scores, 1);
  }

  void SetWeights(const ByRow& weights) override {
    const DType dtype = cores_.weighing.a.dtype;
    const auto words = [&](const Expr& e) {
      return loops_.Let("words", Regroup(kU32, Cast(dtype, e)));
    };
    steps_.clear();
    for (int64_t done = 0; done < keys_; done += cores_.weighing.depth()) {
      Step& step = steps_.emplace_back(factors_.first_key + done);
      for (size_t row = 0; row < weights.size(); row += 2) {
        const Expr whole = FirstFactorOf(weights, row, done / 4);
        step.weights.push_back(words(whole));
        if (cores_.splits_weights)
          step.lost.push_back(words(whole - Cast(kF32, Regroup(dtype, step.weights.back()))));
      }
    }
  }

  ByRow Totals(size_t first, size_t count) const override {
    const WarpTile totals(loops_, cores_.weighing, rows_, static_cast<int64_t>(count) * kColumns);
    for (const Step& step : steps_) {
      const Exprs values = ValuesAt(step.key, first, count);
      totals.Add(step.weights, values);
      if (cores_.splits_weights) totals.Add(step.lost, values);
    }
    return Cut(totals, 2);
  }

 private:
  // Of the second product.
  struct Step {
    Expr key;
    Exprs weights;
    Exprs lost;  // To their rounding.
  };

  ByRow Cut(const WarpTile& tile, int lanes) const {
    const Exprs sums = tile.Totals();
    ByRow rows(share_.rows.size());
    const size_t across = 2 * sums.size() / rows.size();
    for (size_t index = 0; index < sums.size(); ++index) {
      for (int lane = 0; lane < 4; lane += lanes)
        rows[index / across * 2 + lane / 2].push_back(Lanes(sums[index], lane, lanes));
    }
    return rows;
  }

  Expr Matrices(const SharedMatrix& matrix, const Expr& row, const Expr& column,
                bool transposed = false) const {
    return loops_.LoadMatrices(4, matrix.buffer(), matrix.IndexOf(row, column), transposed);
  }

  // Four matrices are the second factors of two instructions.
  static void AppendBoth(Exprs& fragments, const Expr& matrices) {
    for (const int first : {0, 2}) fragments.push_back(Lanes(matrices, first, 2));
  }

  // In TF32, a thread's two neighbouring keys take its two places along the depth.
  Expr FirstFactorOf(const ByRow& weights, size_t row, int64_t first) const {
    const int64_t in_word = 4 / SizeOf(cores_.weighing.a.dtype);
    Exprs elements;
    for (int64_t word = 0; word < 4; ++word) {
      for (int64_t within = 0; within < in_word; ++within)
        elements.push_back(weights[row + word % 2][first + word / 2 * in_word + within]);
    }
    return VectorOf(elements);
  }

  Exprs ValuesAt(const Expr& key, size_t first, size_t count) const {
    const SharedMatrix& values = factors_.values;
    const Expr& lane = factors_.lane;
    Exprs fragments;
    while (fragments.size() < count) {
      const Expr column = Expr(first + fragments.size()) * kColumns;
      if (IsHalf(values.shape().dtype)) {
        AppendBoth(fragments,
                   Matrices(values, key + lane % 16, lane / 16 * kColumns + column, true));
      } else {
        const Expr index =
            Ramp(values.IndexOf(key + pair_, group_ + column), values.shape().pitch(), 2);
        fragments.push_back(
            loops_.Let("values", Bitcast(kU32, Load(values.buffer(), kF32, index))));
      }
    }
    return fragments;
  }

  LoopBuilder& loops_;
  AttentionCores cores_;
  WarpFactors factors_;
  int64_t rows_;  // These two are the warp's.
  int64_t keys_;

  Expr group_;  // The thread's first row of an instruction's sums, and its first column.
  Expr pair_;
  Share share_;
  std::vector<Step> steps_;
};

}  // namespace

std::unique_ptr<WarpProducts> OnTensorCores(LoopBuilder& loops, const AttentionTiling& tiling,
                                            const AttentionLayout& layout,
                                            const WarpFactors& factors) {
  return std::make_unique<TensorProducts>(loops, tiling, layout, factors);
}

}  // namespace tunesmith
