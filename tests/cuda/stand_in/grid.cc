#include "tests/cuda/stand_in/grid.h"

#include <algorithm>
#include <boost/context/detail/fcontext.hpp>
#include <csignal>
#include <cstring>
#include <deque>
#include <span>
#include <vector>

#include "tests/cuda/stand_in/memory.h"

namespace stand_in {
namespace {

// The bare switch. libc's makes a system call each time, and Boost's fibers unwind when they are
// dropped, which one that has faulted cannot.
using boost::context::detail::fcontext_t;
using boost::context::detail::jump_fcontext;
using boost::context::detail::make_fcontext;
using boost::context::detail::transfer_t;

constexpr unsigned kWarpSize = 32;
constexpr size_t kStackBytes = 64 << 10;
constexpr int kFaults[] = {SIGSEGV, SIGBUS, SIGILL, SIGTRAP};

enum class State : unsigned char { kFresh, kReady, kAtBarrier, kAtShuffle, kDone };

struct Fiber {
  State state;
  fcontext_t context;
  unsigned long long offered;
  unsigned long long received;
  int mask;
};

class Scheduler {
 public:
  explicit Scheduler(const Grid& grid)
      : grid_(grid), fibers_(grid.threads), shared_(grid.shared_bytes) {
    running = this;
    *grid.thread = {.shared_memory = shared_.data(), .barrier = Barrier, .exchange = Exchange};
    struct sigaction action{};
    action.sa_handler = OnFault;
    action.sa_flags = SA_NODEFER;  // It never returns.
    for (size_t index = 0; index < std::size(kFaults); ++index)
      sigaction(kFaults[index], &action, &handlers_[index]);
  }

  ~Scheduler() {
    for (size_t index = 0; index < std::size(kFaults); ++index)
      sigaction(kFaults[index], &handlers_[index], nullptr);
  }

  Status Run() {
    for (unsigned block = 0; block < grid_.blocks && status_ == kSuccess; ++block) {
      grid_.thread->block.x = InOrder(block, grid_.blocks);
      RunBlock();
    }
    return status_ == kSuccess && !shared_.MarginsAreIntact() ? kIllegalAddress : status_;
  }

 private:
  unsigned InOrder(unsigned position, unsigned count) const {
    return grid_.backwards ? count - 1 - position : position;
  }
  unsigned Number() const { return InOrder(position_, grid_.threads); }
  Fiber& Current() { return fibers_[Number()]; }

  void RunBlock() {
    std::memset(shared_.data(), 0xff, shared_.size());
    for (Fiber& fiber : fibers_) fiber.state = State::kFresh;
    do {
      for (unsigned first = 0; first < grid_.threads; first += kWarpSize) RunWarp(first);
    } while (Release(fibers_, State::kAtBarrier));
  }

  void RunWarp(unsigned first) {
    const std::span warp(&fibers_[InOrder(first, grid_.threads) / kWarpSize * kWarpSize],
                         kWarpSize);
    for (;;) {
      for (position_ = first; position_ < first + kWarpSize && status_ == kSuccess; ++position_)
        Resume();
      if (!Release(warp, State::kAtShuffle)) return;
      for (unsigned lane = 0; lane < kWarpSize; ++lane)
        warp[lane].received = warp[(lane ^ warp[lane].mask) % kWarpSize].offered;
    }
  }

  // Lets all go on if all wait in `state`. It is an error if only some do.
  bool Release(std::span<Fiber> fibers, State state) {
    const size_t waiting = std::ranges::count(fibers, state, &Fiber::state);
    if (waiting == 0 || status_ != kSuccess) return false;
    if (waiting < fibers.size()) status_ = kLaunchFailed;
    for (Fiber& fiber : fibers) fiber.state = State::kReady;
    return status_ == kSuccess;
  }

  void Resume() {
    static std::deque<Guarded> stacks;
    Fiber& fiber = Current();
    if (fiber.state == State::kFresh) {
      while (stacks.size() <= position_) stacks.emplace_back(kStackBytes);
      fiber.context =
          make_fcontext(stacks[position_].data() + kStackBytes, kStackBytes, StartThreads);
    }
    // By then, the fiber may be running a later thread.
    const fcontext_t suspended = jump_fcontext(fiber.context, nullptr).fctx;
    Current().context = suspended;
  }

  static void Suspend() { running->context_ = jump_fcontext(running->context_, nullptr).fctx; }

  // A thread that ends without waiting leaves its stack to the next, which spares two switches.
  static void StartThreads(transfer_t from) {
    Scheduler& self = *running;
    self.context_ = from.fctx;
    for (;; ++self.position_) {
      self.Current().state = State::kFresh;
      self.grid_.thread->thread.x = self.Number();
      self.grid_.function->run(self.grid_.parameters);
      const bool waited = self.Current().state != State::kFresh;
      self.Current().state = State::kDone;
      if (waited || (self.position_ + 1) % kWarpSize == 0) break;
    }
    Suspend();
  }

  static void Wait(State state) {
    running->Current().state = state;
    Suspend();
  }

  static void Barrier() { Wait(State::kAtBarrier); }

  static unsigned long long Exchange(unsigned long long bits, int mask) {
    running->Current().offered = bits;
    running->Current().mask = mask;
    Wait(State::kAtShuffle);
    return running->Current().received;
  }

  // The compiler's checks trap, and are mostly those of alignment.
  static void OnFault(int signal) {
    running->status_ = signal == SIGSEGV ? kIllegalAddress : kMisalignedAddress;
    Suspend();
  }

  static inline Scheduler* running = nullptr;

  const Grid& grid_;
  std::vector<Fiber> fibers_;
  Guarded shared_;
  fcontext_t context_ = nullptr;  // Where the running fiber goes back to.
  unsigned position_ = 0;         // In the order of running.
  Status status_ = kSuccess;
  struct sigaction handlers_[std::size(kFaults)];
};

}  // namespace

Status Run(const Grid& grid) { return Scheduler(grid).Run(); }

}  // namespace stand_in
