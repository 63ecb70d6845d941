#include "runtime/pool.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <chrono>
#include <thread>
#include <vector>

namespace tunesmith::runtime {
namespace {

void CountTask(const KernelCall* call, int64_t index) { ++static_cast<int*>(call->scratch)[index]; }

TEST(PoolTest, RunsEveryTaskExactlyOnce) {
  for (const int threads : {1, 2, 3, 16}) {
    Pool pool;
    ASSERT_TRUE(pool.Start(threads));
    for (int region = 0; region < 3000; ++region) {
      std::vector<int> counts(region % 67);
      const KernelCall call = pool.Call(nullptr, nullptr, counts.data());
      call.parallel(&call, CountTask, std::ssize(counts), region % 3);
      ASSERT_EQ(counts, std::vector<int>(counts.size(), 1)) << threads << " threads";
    }
  }
}

TEST(PoolTest, ALimitOnWorkersBoundsTheirNumbers) {
  Pool pool;
  ASSERT_TRUE(pool.Start(8));
  const Task note = [](const KernelCall* call, int64_t index) {
    static_cast<int64_t*>(call->scratch)[index] = call->worker;
    std::this_thread::yield();
  };
  for (int region = 0; region < 300; ++region) {
    std::vector<int64_t> workers(20);
    const KernelCall call = pool.Call(nullptr, nullptr, workers.data());
    call.parallel(&call, note, std::ssize(workers), 1 + region % 8);
    ASSERT_LE(std::ranges::max(workers), region % 8);
  }
}

// Each task waits for the other, so this ends only if a sleeping thread wakes to take one.
TEST(PoolTest, SleepingThreadsWakeForWork) {
  Pool pool;
  ASSERT_TRUE(pool.Start(2));
  std::this_thread::sleep_for(std::chrono::milliseconds(20));
  std::atomic<int> arrived = 0;
  const KernelCall call = pool.Call(nullptr, nullptr, &arrived);
  const Task meet = [](const KernelCall* self, int64_t) {
    auto& count = *static_cast<std::atomic<int>*>(self->scratch);
    for (++count; count < 2;) std::this_thread::yield();
  };
  call.parallel(&call, meet, 2, 0);
  EXPECT_EQ(arrived, 2);
}

}  // namespace
}  // namespace tunesmith::runtime
