#pragma once

#include "runtime/cuda/driver.h"

namespace tunesmith::runtime {

// A CUDA graph whose nodes run one after another, used while its GPU is entered.
//
// It is built node by node. To capture a stream instead would make calls in other threads of the
// program fail for as long as that lasts, and let them spoil the capture. A method that returns
// false has set the last error.
class GpuGraph {
 public:
  GpuGraph() = default;
  GpuGraph(const GpuGraph&) = delete;
  GpuGraph& operator=(const GpuGraph&) = delete;
  ~GpuGraph() { Release(); }

  // Drops what it had.
  bool Begin(const Driver& driver);
  bool Add(const Driver::KernelNode& kernel);
  bool Add(const Driver::CopyNode& copy);
  bool End();

  // The driver keeps a graph that is still running until it ends.
  void Release();

  // Null until it has been ended.
  Driver::Handle instance() const { return instance_; }

 private:
  const Driver* driver_ = nullptr;
  Driver::Handle context_ = nullptr;
  Driver::Handle graph_ = nullptr;
  Driver::Handle last_node_ = nullptr;
  Driver::Handle instance_ = nullptr;
};

}  // namespace tunesmith::runtime
