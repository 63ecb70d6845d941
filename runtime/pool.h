#pragma once

#include <pthread.h>

#include <atomic>
#include <cstdint>

#include "runtime/kernel.h"
#include "runtime/memory.h"

namespace tunesmith::runtime {

constexpr int kMaxThreads = 1024;

// Runs the tasks of one parallel region at a time, on the caller's thread and on its own.
//
// Each thread starts on its own contiguous share of the tasks, so from one kernel to the next it
// stays on the data that it wrote. Then it steals from the others. A region waits for tasks and
// never for threads, so a thread that is asleep or has lost its core holds nothing up.
class Pool {
 public:
  Pool() = default;
  Pool(const Pool&) = delete;
  Pool& operator=(const Pool&) = delete;
  ~Pool();

  // Called once. `threads` includes the caller. False if the system refuses a thread.
  bool Start(int threads);

  // The argument for a kernel whose parallel regions run here.
  KernelCall Call(void* const* buffers, const int64_t* sizes, void* scratch);

 private:
  struct alignas(64) Member {
    std::atomic<uint64_t> share = 0;  // Its unclaimed tasks, as a Share.
    Pool* pool = nullptr;
    pthread_t thread{};
    bool started = false;
  };

  void Run(const KernelCall* call, Task task, int64_t count, int64_t workers);
  void RunTasks(int64_t member);
  void Serve(int64_t member);
  void AwaitRegionAfter(uint32_t seen);
  void AnnounceRegion();

  Array<Member> members_;
  // Read only by a thread that has claimed a task, which keeps the region from ending.
  const KernelCall* call_ = nullptr;
  Task task_ = nullptr;
  alignas(64) std::atomic<uint32_t> region_ = 0;
  std::atomic<int> sleepers_ = 0;
  std::atomic<bool> stopping_ = false;
  alignas(64) std::atomic<int64_t> unfinished_ = 0;
};

}  // namespace tunesmith::runtime
