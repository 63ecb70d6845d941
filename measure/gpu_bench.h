#pragma once

#include "measure/bench.h"
#include "measure/fixture.h"
#include "runtime/cuda/stream.h"

namespace tunesmith {

// Checks a candidate against the reference that the host computes, then times it with events and a
// cold L2 cache.
class GpuBench final : public Bench {
 public:
  // The GPU has been entered.
  explicit GpuBench(const runtime::Gpu& gpu);

  void Prepare(const Job& job) override;
  Measurement Measure(const Job& job) override;

  // The GPU's time for what `issue` puts on the stream, after the L2 cache has been overwritten.
  double TimeCold(const std::function<bool()>& issue);
  runtime::GpuStream& stream() { return stream_; }

 private:
  class Loaded;

  const runtime::Gpu& gpu_;
  runtime::Pool pool_;
  Fixtures fixtures_;
  Fixture* fixture_ = nullptr;
  runtime::GpuMemory filler_;
  runtime::GpuStream stream_;
};

// Fails with Status::kUnavailable, and the runtime's last error, unless `succeeded`.
void ExpectOfGpu(bool succeeded);

runtime::GpuDescription DescribeGpu(int ordinal);

}  // namespace tunesmith
