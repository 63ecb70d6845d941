#pragma once

#include <cstdint>

#include "runtime/device.h"
#include "runtime/memory.h"

namespace tunesmith::runtime {

// Walks a plan, on any device. A method that returns false has set the last error.
class Executor {
 public:
  // The device has been started.
  bool Start(const Plan& plan, Device& device);

  // Gives the registers their first values, which is all it takes to forget a cache.
  void Reset();

  // Has an input buffer hold the caller's data for the next run.
  bool Bind(int64_t buffer, const DLTensor& tensor, int64_t bytes);

  // Runs every step. If `step_seconds` is not null, it receives the total time of each.
  bool Run(double* step_seconds);
  // A failure may show only once the device has finished. What the plan calculated last of all,
  // such as a cache's new length, is then taken back.
  void EndRun(bool succeeded);

  int64_t Value(Register number) const { return registers_[number]; }
  void Set(Register number, int64_t value) { registers_[number] = value; }
  char* Resolve(Address address) const { return buffers_[address.buffer] + Value(address.offset); }

 private:
  bool RunStep(const Step& step, int64_t& next);
  bool RunRoutine(const Step& step);
  bool Require(const Step& step);
  void GatherArguments(const Step& step);

  const Plan* plan_ = nullptr;
  Device* device_ = nullptr;
  Array<int64_t> registers_;
  int64_t tail_ = 0;
  Array<int64_t> before_tail_;  // The registers.
  bool has_run_tail_ = false;
  Array<char*> buffers_;
  Array<void*> address_arguments_;
  Array<int64_t> size_arguments_;
  uint64_t draws_ = 0;
};

}  // namespace tunesmith::runtime
