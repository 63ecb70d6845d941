#pragma once

#include <cstdint>

#include "runtime/memory.h"
#include "runtime/plan.h"
#include "runtime/pool.h"

namespace tunesmith::runtime {

// Walks a plan. It owns the memory and the threads of one session. A method that returns false has
// set the last error.
class Executor {
 public:
  bool Start(const Model& model, int threads);

  // Points an input buffer at the caller's memory for the next run.
  bool Bind(int64_t buffer, const void* data, int64_t bytes);

  // Runs every step. If `step_seconds` is not null, it receives the total time of each.
  bool Run(double* step_seconds);

  int64_t Value(Register number) const { return registers_[number]; }
  char* Resolve(Address address) const { return buffers_[address.buffer] + Value(address.offset); }

 private:
  bool RunStep(const Step& step, int64_t& next);
  void GatherArguments(const Step& step);
  bool Allocate(int64_t buffer, int64_t bytes, bool keep_contents);
  bool Owns(const void* address) const;

  Model model_{};
  Pool pool_;
  Pages arena_;
  Array<int64_t> registers_;
  Array<char*> buffers_;
  Array<Pages> own_pages_;  // By buffer, for those that are sized at run time or copied in.
  Array<void*> address_arguments_;
  Array<int64_t> size_arguments_;
  uint64_t draws_ = 0;
};

}  // namespace tunesmith::runtime
