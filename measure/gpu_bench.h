#pragma once

#include "measure/bench.h"
#include "measure/fixture.h"
#include "measure/gpu_timer.h"

namespace tunesmith {

// Checks a candidate against the reference that the host computes, then times it as deployed.
class GpuBench final : public Bench {
 public:
  // The GPU has been entered.
  explicit GpuBench(const runtime::Gpu& gpu);
  ~GpuBench() override;

  void Prepare(const Job& job) override;
  Measurement Measure(const Job& job) override;

  GpuTimer& timer() { return *timer_; }
  runtime::GpuStream& stream() { return stream_; }

 private:
  class Loaded;

  Measurement CheckAndTime(const Job& job);

  const runtime::Gpu& gpu_;
  runtime::Pool pool_;
  Fixtures fixtures_;
  Fixture* fixture_ = nullptr;
  runtime::GpuStream stream_;
  std::optional<GpuTimer> timer_;
  // They outlive a job that hangs, since to free them would wait for it.
  std::unique_ptr<Loaded> candidate_;
  std::unique_ptr<Loaded> anchor_;
};

// After so many seconds, so much work counts as hung on a GPU. It is what one block would take.
double GpuTimeLimit(double operations);

runtime::GpuDescription DescribeGpu(int ordinal);

}  // namespace tunesmith
