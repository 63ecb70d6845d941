#include "search/boosted_trees.h"

#include <xgboost/c_api.h>

#include <cmath>

#include "support/error.h"

namespace tunesmith {
namespace {

constexpr int kTrees = 40;
// Times are noisy, so a leaf has to rest on several of them.
constexpr std::pair<const char*, const char*> kParameters[] = {
    {"nthread", "1"},
    {"verbosity", "0"},
    {"tree_method", "hist"},
    {"max_bin", "32"},
    {"max_depth", "6"},
    {"eta", "0.2"},
    {"base_score", "0"},
    {"min_child_weight", "1.5"},
    {"lambda", "2"},
    {"colsample_bytree", "0.8"},
    {"seed_per_iteration", "1"},
};

using Handle = std::unique_ptr<void, int (*)(void*)>;

void Expect(int status) {
  if (status != 0) Bug(std::string("XGBoost: ") + XGBGetLastError());
}

Handle MatrixOf(const FeatureTable& table) {
  DMatrixHandle matrix = nullptr;
  Expect(XGDMatrixCreateFromMat_omp(table.values.data(), table.rows(), table.columns, NAN, &matrix,
                                    1));
  return {matrix, XGDMatrixFree};
}

}  // namespace

BoostedTrees::BoostedTrees(const FeatureTable& table, const std::vector<float>& labels,
                           const std::vector<float>& weights)
    : booster_(nullptr, XGBoosterFree) {
  const Handle owner = MatrixOf(table);
  DMatrixHandle matrix = owner.get();
  Expect(XGDMatrixSetFloatInfo(matrix, "label", labels.data(), labels.size()));
  Expect(XGDMatrixSetFloatInfo(matrix, "weight", weights.data(), weights.size()));
  BoosterHandle booster = nullptr;
  Expect(XGBoosterCreate(&matrix, 1, &booster));
  booster_.reset(booster);
  for (const auto& [name, value] : kParameters) Expect(XGBoosterSetParam(booster, name, value));
  for (int tree = 0; tree < kTrees; ++tree) Expect(XGBoosterUpdateOneIter(booster, tree, matrix));
}

std::vector<float> BoostedTrees::Predict(const FeatureTable& table) const {
  constexpr char kPlain[] =
      R"({"type": 0, "training": false, "iteration_begin": 0, "iteration_end": 0, "strict_shape": false})";
  const bst_ulong* shape = nullptr;
  bst_ulong rank = 0;
  const float* results = nullptr;
  Expect(XGBoosterPredictFromDMatrix(booster_.get(), MatrixOf(table).get(), kPlain, &shape, &rank,
                                     &results));
  return {results, results + table.rows()};
}

}  // namespace tunesmith
