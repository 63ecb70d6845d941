#pragma once

#include <string>

#include "compiler/ops/call.h"
#include "compiler/pipeline.h"

namespace tunesmith {

// Builds a model from ONNX operators without a file.
class TestGraph {
 public:
  ValueRef Input(const Dims& dims, DType dtype = DType::kF32);
  // A size that each call gives, with the samples at which to be fast.
  Expr Open(const Dims& samples);
  ValueRef OpenInput(const Shape& shape, DType dtype = DType::kF32);
  ValueRef Weights(const Dims& dims, DType dtype = DType::kF32);
  // Drawn evenly from `low` to `high`.
  ValueRef Weights(const Dims& dims, DType dtype, double low, double high);
  static ValueRef Integers(const Dims& values);

  ValueRef Apply(const std::string& op, const Values& inputs, const Attributes& attributes = {});

  void SetPrecision(DType dtype) { model_.precision = dtype; }
  GraphBuilder& builder() { return builder_; }

  Model Finish(const Values& outputs, Passes passes = Passes::kForCpus);
  // The same for a copy of a graph that has no bodies, which leaves this one as it is.
  Model FinishCopy(const ValueRef& output, Passes passes) const;

 private:
  ImportedModel model_;
  GraphBuilder builder_{model_.graph.nodes, "test"};
  uint64_t seed_ = 0;
};

// A model whose one workload is a matrix product with constant weights.
Model DenseModel(int64_t rows, int64_t depth, int64_t columns);

std::vector<std::string> KeysOf(const Model& model);

}  // namespace tunesmith
