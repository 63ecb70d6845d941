#include "measure/cache_state.h"

#include <algorithm>
#include <atomic>
#include <fstream>
#include <string>

#include "runtime/hardware.h"
#include "support/stopwatch.h"

#if defined(__x86_64__)
#include <cpuid.h>
#endif

namespace tunesmith {
namespace {

constexpr int64_t kLine = 64;

// The size of the first core's cache number `index`, or `usual` where the system does not say.
int64_t CacheBytes(int index, int64_t usual) {
  std::ifstream file("/sys/devices/system/cpu/cpu0/cache/index" + std::to_string(index) + "/size");
  int64_t kib = 0;
  return file >> kib ? kib << 10 : usual;
}

void FlushToMemory(std::string_view bytes) {
#if defined(__x86_64__)
  unsigned features = 0;
  unsigned unused = 0;
  __get_cpuid_count(7, 0, &unused, &features, &unused, &unused);
  for (size_t offset = 0; offset < bytes.size(); offset += kLine) {
    if ((features & bit_CLFLUSHOPT) != 0) {
      asm volatile("clflushopt %0" : : "m"(bytes[offset]));
    } else {
      asm volatile("clflush %0" : : "m"(bytes[offset]));
    }
  }
  asm volatile("mfence" : : : "memory");
#else
  for (size_t offset = 0; offset < bytes.size(); offset += kLine) {
    asm volatile("dc civac, %0" : : "r"(&bytes[offset]));
  }
  asm volatile("dsb ish" : : : "memory");
#endif
}

// Holds each thread until all have come, or one has waited for longer than a time slice.
class Meeting {
 public:
  explicit Meeting(int64_t threads) : absent_(threads) {}

  void Attend() {
    constexpr double kPatienceSeconds = 0.005;
    --absent_;
    for (const Stopwatch watch; absent_ > 0 && watch.Seconds() < kPatienceSeconds;)
      runtime::Relax();
    absent_ = 0;
  }

 private:
  std::atomic<int64_t> absent_;
};

// What the threads do in place of the kernels before. Without the first meeting, one of them might
// take the shares of the others. Without the second, it might then run the timed kernel alone.
struct Rehearsal {
  std::span<char> ShareOf(std::span<char> bytes, int64_t thread) const {
    const int64_t begin = std::ssize(bytes) * thread / threads;
    return bytes.subspan(begin, std::ssize(bytes) * (thread + 1) / threads - begin);
  }

  void Perform(int64_t thread) {
    before.Attend();
    ForEachLine(ShareOf(filler, thread), [](volatile char& byte) { return byte; });
    for (const std::span<char> activation : activations)
      ForEachLine(ShareOf(activation, thread), [](volatile char& byte) { byte = +byte; });
    after.Attend();
  }

  static void ForEachLine(std::span<char> bytes, const auto& touch) {
    for (size_t offset = 0; offset < bytes.size(); offset += kLine) touch(bytes[offset]);
  }

  int64_t threads;
  std::span<char> filler;
  std::span<const std::span<char>> activations;
  Meeting before;
  Meeting after;
};

}  // namespace

CacheSizes ReadCacheSizes() { return {CacheBytes(2, 1 << 20), CacheBytes(3, 16 << 20)}; }

CacheState::CacheState(runtime::Pool& pool, int threads, const CacheSizes& sizes)
    : pool_(pool),
      threads_(threads),
      attendees_(threads <= runtime::UsableCores() ? threads : 1),
      last_level_bytes_(sizes.last_level_bytes),
      filler_(2 * sizes.private_bytes * threads, 1) {}

void CacheState::Establish(const std::vector<std::string_view>& weights,
                           const std::vector<std::span<char>>& activations, int64_t model_bytes) {
  if (model_bytes > last_level_bytes_ * 3 / 4) std::ranges::for_each(weights, FlushToMemory);
  Rehearsal rehearsal{threads_,
                      {filler_.data(), std::min<size_t>(filler_.size(), model_bytes)},
                      activations,
                      Meeting(attendees_),
                      Meeting(attendees_)};
  const runtime::KernelCall call = pool_.Call(nullptr, nullptr, &rehearsal);
  const runtime::Task perform = [](const runtime::KernelCall* self, int64_t thread) {
    static_cast<Rehearsal*>(self->scratch)->Perform(thread);
  };
  call.parallel(&call, perform, threads_, 0);
}

}  // namespace tunesmith
