#include "runtime/pool.h"

#include <linux/futex.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <climits>
#include <csignal>

#include "runtime/hardware.h"

namespace tunesmith::runtime {
namespace {

// Long enough to bridge a kernel that runs on one thread.
constexpr int64_t kSpinNanoseconds = 1'000'000;
constexpr int kSpinsBetweenYields = 512;

// The limit travels with the tasks, so a thread that is late for one region cannot stray into the
// next.
struct Share {
  uint64_t begin : 26;
  uint64_t end : 26;
  uint64_t workers : 12;
};
constexpr int64_t kMaxTasks = (1 << 26) - 1;

// Takes one task from a share, or returns -1. Owners take the first and thieves the last.
int64_t Claim(std::atomic<uint64_t>& bits, int64_t member, bool first) {
  uint64_t seen = bits.load(std::memory_order_relaxed);
  for (;;) {
    auto share = std::bit_cast<Share>(seen);
    if (share.begin == share.end || member >= share.workers) return -1;
    const int64_t task = first ? share.begin++ : --share.end;
    if (bits.compare_exchange_weak(seen, std::bit_cast<uint64_t>(share), std::memory_order_acquire,
                                   std::memory_order_relaxed))
      return task;
  }
}

// Waits for a short while, and says whether `done` came true. Yielding lets the thread that is
// being waited for run when there are more threads than cores.
template <typename Condition>
bool SpinThenYield(Condition done) {
  for (int spin = 0; spin < kSpinsBetweenYields; ++spin) {
    if (done()) return true;
    Relax();
  }
  sched_yield();
  return false;
}

}  // namespace

Pool::~Pool() {
  stopping_ = true;
  AnnounceRegion();
  for (const Member& member : members_) {
    if (member.started) pthread_join(member.thread, nullptr);
  }
}

bool Pool::Start(int threads) {
  if (!members_.Allocate(threads)) return false;
  // New threads inherit this mask, so the host program's signals never land on them.
  sigset_t blocked;
  sigset_t original;
  sigfillset(&blocked);
  for (const int fault : {SIGSEGV, SIGBUS, SIGILL, SIGFPE}) sigdelset(&blocked, fault);
  pthread_sigmask(SIG_BLOCK, &blocked, &original);
  bool started = true;
  for (int index = 1; index < threads && started; ++index) {
    Member& member = members_[index];
    member.pool = this;
    const auto serve = [](void* argument) -> void* {
      auto* self = static_cast<Member*>(argument);
      self->pool->Serve(self - self->pool->members_.begin());
      return nullptr;
    };
    started = member.started = pthread_create(&member.thread, nullptr, serve, &member) == 0;
  }
  pthread_sigmask(SIG_SETMASK, &original, nullptr);
  return started;
}

KernelCall Pool::Call(void* const* buffers, const int64_t* sizes, void* scratch) {
  const auto parallel = [](const KernelCall* call, Task task, int64_t count, int64_t workers) {
    static_cast<Pool*>(call->pool)->Run(call, task, count, workers);
  };
  return {buffers, sizes, scratch, parallel, this};
}

void Pool::Run(const KernelCall* call, Task task, int64_t count, int64_t workers) {
  const int64_t threads = workers > 0 ? std::min(workers, members_.size()) : members_.size();
  if (threads == 1 || count <= 1 || count > kMaxTasks) {
    for (int64_t index = 0; index < count; ++index) task(call, index);
    return;
  }
  call_ = call;
  task_ = task;
  unfinished_.store(count, std::memory_order_relaxed);
  for (int64_t member = 0; member < threads; ++member) {
    const uint64_t begin = (count * member + threads - 1) / threads;
    const uint64_t end = (count * (member + 1) + threads - 1) / threads;
    members_[member].share.store(
        std::bit_cast<uint64_t>(Share{begin, end, static_cast<uint64_t>(threads)}),
        std::memory_order_release);
  }
  AnnounceRegion();
  RunTasks(0);
  while (!SpinThenYield([&] { return unfinished_.load(std::memory_order_acquire) == 0; })) {
  }
}

void Pool::RunTasks(int64_t member) {
  int64_t finished = 0;
  for (int64_t step = 0; step < members_.size(); ++step) {
    std::atomic<uint64_t>& share = members_[(member + step) % members_.size()].share;
    for (int64_t index = 0; (index = Claim(share, member, step == 0)) >= 0; ++finished) {
      KernelCall call = *call_;
      call.worker = member;
      task_(&call, index);
    }
  }
  if (finished > 0) unfinished_.fetch_sub(finished, std::memory_order_release);
}

void Pool::Serve(int64_t member) {
  for (uint32_t seen = region_; !stopping_; seen = region_) {
    RunTasks(member);
    AwaitRegionAfter(seen);
  }
}

void Pool::AwaitRegionAfter(uint32_t seen) {
  const int64_t deadline = MonotonicNanoseconds() + kSpinNanoseconds;
  while (!SpinThenYield([&] { return region_ != seen; })) {
    if (MonotonicNanoseconds() < deadline) continue;
    ++sleepers_;
    syscall(SYS_futex, &region_, FUTEX_WAIT_PRIVATE, seen, nullptr, nullptr, 0);
    --sleepers_;
  }
}

void Pool::AnnounceRegion() {
  ++region_;
  if (sleepers_ > 0) syscall(SYS_futex, &region_, FUTEX_WAKE_PRIVATE, INT_MAX, nullptr, nullptr, 0);
}

}  // namespace tunesmith::runtime
