#pragma once

#include "runtime/cuda/late_checks.h"
#include "runtime/cuda/resident_model.h"
#include "runtime/device.h"

namespace tunesmith::runtime {

// Every tensor is in the GPU's memory. A routine that is no kernel runs on the host, on copies.
class GpuDevice final : public Device {
 public:
  GpuDevice() = default;
  ~GpuDevice();

  bool Start(const Model& model, int threads) override;
  bool BeginRun() override;
  bool EndRun(bool succeeded) override;
  bool StartClock() override { return stream_.StartClock(); }
  bool StopClock(double& seconds) override { return stream_.StopClock(seconds); }

  const char* weights() const override { return resident_->weights(); }
  char* arena() const override { return arena_.data(); }
  bool Allocate(int64_t buffer, int64_t bytes, bool keep_contents, char*& address) override;

  bool Accepts(const char* name, DLDevice place) const override;
  bool Import(int64_t buffer, DLDevice place, int64_t bytes, char*& address) override;
  bool Export(int64_t output, int64_t bytes, DLTensor& tensor) override;

  bool Call(int64_t kernel, const Arguments& arguments) override;
  bool Call(Routine routine, const RoutineCall& call, const Extents& extents) override;
  bool Copy(void* to, const void* from, int64_t bytes) override {
    return stream_.Copy(to, from, bytes);
  }
  bool Require(const Requirement& requirement, const void* report) override {
    return checks_.Add(gpu_.driver(), stream_, requirement, report);
  }

 private:
  bool ReservePinned(GpuMemory& memory, int64_t bytes);

  Gpu gpu_;
  ResidentModel* resident_ = nullptr;
  GpuMemory arena_;
  Array<GpuMemory> own_memory_;    // By buffer, for inputs and what is sized at run time.
  Array<GpuMemory> host_outputs_;  // By output.
  GpuMemory staging_;              // Holds a routine's buffers.
  Array<void*> staged_;
  LateChecks checks_;
  GpuStream stream_;  // Last, so that its work has ended before any memory goes.
  bool has_device_input_ = false;
};

}  // namespace tunesmith::runtime
