#pragma once

#include <deque>
#include <list>
#include <memory>

#include "measure/cache_state.h"
#include "measure/guarded_buffer.h"
#include "support/job.h"
#include "support/trial.h"

namespace tunesmith {

// Runs jobs in this process, which a bad candidate can take down. It keeps the data and the
// reference result of recent problems.
class TestBench {
 public:
  TestBench(int threads, const CacheSizes& caches);
  ~TestBench();

  int threads() const { return threads_; }

  // Runs the reference, unless its result is still here. Comes before each Measure.
  void Prepare(const Job& job);
  Measurement Measure(const Job& job);

 private:
  class Loaded;
  struct Fixture;

  std::optional<std::string> FindFault(const Fixture& fixture, const Loaded& candidate);
  Measurement Time(const Job& job, const Fixture& fixture, const Loaded& candidate);

  int threads_;
  runtime::Pool pool_;
  CacheState caches_;
  runtime::Pages arena_;
  std::list<Fixture> fixtures_;  // The most recent first.
};

}  // namespace tunesmith
