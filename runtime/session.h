#pragma once

#include <dlpack/dlpack.h>

#include <cstddef>
#include <optional>

#include "runtime/cpu_device.h"
#include "runtime/cuda/gpu_device.h"
#include "runtime/executor.h"

namespace tunesmith::runtime {

// A model as the C interface presents it: checks the caller's tensors, and describes the results.
// A method that returns false has set the last error.
class Session {
 public:
  bool Start(const Model& model, int threads);
  bool Run(const DLTensor* inputs, size_t input_count, DLTensor* outputs, size_t output_count,
           double* step_seconds);
  void Reset() { executor_.Reset(); }

 private:
  bool CheckInput(const Port& port, const DLTensor& tensor);
  bool TakeShape(const Port& port, const DLTensor& tensor);
  int64_t BytesOf(const Port& port) const;
  bool BindInputs(const DLTensor* inputs);
  bool DescribeOutputs(DLTensor* outputs);

  const Plan* plan_ = nullptr;
  std::optional<CpuDevice> cpu_;
  std::optional<GpuDevice> gpu_;
  Device* device_ = nullptr;  // One of those.
  Executor executor_;
  Array<int64_t> output_shapes_;
  Array<int64_t> output_strides_;
};

}  // namespace tunesmith::runtime
