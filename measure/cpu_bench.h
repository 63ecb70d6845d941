#pragma once

#include "measure/bench.h"
#include "measure/cache_state.h"
#include "measure/fixture.h"

namespace tunesmith {

// Checks a candidate between guard pages, then times it with the caches as its model leaves them.
class CpuBench final : public Bench {
 public:
  CpuBench(int threads, const CacheSizes& caches);

  void Prepare(const Job& job) override { fixture_ = &fixtures_.Prepare(job.problem, pool_); }
  Measurement Measure(const Job& job) override;

 private:
  std::optional<std::string> FindFault(const PackedOperands& operands);
  Measurement Time(const Job& job, const PackedOperands& candidate);

  runtime::Pool pool_;
  CacheState caches_;
  runtime::Pages arena_;
  Fixtures fixtures_;
  Fixture* fixture_ = nullptr;
};

}  // namespace tunesmith
