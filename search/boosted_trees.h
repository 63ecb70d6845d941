#pragma once

#include <memory>
#include <vector>

namespace tunesmith {

// Rows of equal length, one after another. NaN stands for a missing value.
struct FeatureTable {
  size_t columns = 0;
  std::vector<float> values;

  size_t rows() const { return values.size() / columns; }
};

// A regression by XGBoost, on one thread. The same data gives the same trees.
class BoostedTrees {
 public:
  BoostedTrees(const FeatureTable& table, const std::vector<float>& labels,
               const std::vector<float>& weights);

  std::vector<float> Predict(const FeatureTable& table) const;

 private:
  std::unique_ptr<void, int (*)(void*)> booster_;
};

}  // namespace tunesmith
