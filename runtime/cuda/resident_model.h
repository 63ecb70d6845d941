#pragma once

#include "runtime/cuda/stream.h"
#include "runtime/plan.h"

namespace tunesmith::runtime {

// The library's weights and kernels on one GPU, which all its sessions there share.
class ResidentModel {
 public:
  // Null, with the last error set, on failure. Each result has to be released once.
  static ResidentModel* Acquire(const Model& model, int ordinal);
  void Release();

  const char* weights() const { return weights_.data(); }
  const GpuKernel& kernel(int64_t index) const { return kernels_[index]; }

 private:
  bool Load(const Model& model, int ordinal);
  void Destroy();

  Gpu gpu_;
  GpuMemory weights_;
  Array<GpuKernel> kernels_;
  int users_ = 0;
  ResidentModel* next_ = nullptr;
};

}  // namespace tunesmith::runtime
