#pragma once

#include "runtime/device.h"
#include "runtime/memory.h"
#include "runtime/pool.h"

namespace tunesmith::runtime {

// Kernels run on a pool of threads, and read the caller's inputs where they are.
class CpuDevice final : public Device {
 public:
  bool Start(const Model& model, int threads) override;
  bool BeginRun() override { return true; }
  bool EndRun(bool succeeded) override { return succeeded; }
  bool StartClock() override;
  bool StopClock(double& seconds) override;

  const char* weights() const override { return model_.weights; }
  char* arena() const override { return arena_.data(); }
  bool Allocate(int64_t buffer, int64_t bytes, bool keep_contents, char*& address) override;

  bool Accepts(const char* name, DLDevice place) const override;
  bool Import(int64_t buffer, DLDevice place, int64_t bytes, char*& address) override;
  bool Export(int64_t, int64_t, DLTensor&) override { return true; }

  bool Call(int64_t kernel, const Arguments& arguments) override;
  bool Call(Routine routine, const RoutineCall& call, const Extents& extents) override;
  bool Copy(void* to, const void* from, int64_t bytes) override;
  bool Require(const Requirement& requirement, const void* report) override {
    return requirement.IsMetBy(static_cast<const int64_t*>(report));
  }

 private:
  Model model_{};
  Pool pool_;
  Pages arena_;
  Array<Pages> own_pages_;  // By buffer, for those that are sized at run time or copied in.
  int64_t clock_start_ = 0;
};

}  // namespace tunesmith::runtime
