#include "measure/cache_state.h"

#include <algorithm>
#include <fstream>
#include <string>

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

}  // namespace

CacheSizes ReadCacheSizes() { return {CacheBytes(2, 1 << 20), CacheBytes(3, 16 << 20)}; }

CacheState::CacheState(runtime::Pool& pool, int threads, const CacheSizes& sizes)
    : pool_(pool),
      threads_(threads),
      last_level_bytes_(sizes.last_level_bytes),
      filler_(2 * sizes.private_bytes * threads, 1) {}

void CacheState::Establish(const std::vector<std::string_view>& weights,
                           const std::vector<std::string_view>& inputs, int64_t model_bytes) {
  if (model_bytes > last_level_bytes_ * 3 / 4) std::ranges::for_each(weights, FlushToMemory);
  Read({filler_.data(), std::min<size_t>(filler_.size(), model_bytes)});
  for (const std::string_view input : inputs) Read(input);
}

// This also wakes the pool's threads, as the kernel before would have.
void CacheState::Read(std::string_view bytes) {
  const int64_t sizes[] = {std::ssize(bytes), threads_};
  const runtime::KernelCall call = pool_.Call(nullptr, sizes, const_cast<char*>(bytes.data()));
  const runtime::Task read_share = [](const runtime::KernelCall* self, int64_t share) {
    const auto* data = static_cast<const volatile char*>(self->scratch);
    const int64_t end = self->sizes[0] * (share + 1) / self->sizes[1];
    for (int64_t offset = self->sizes[0] * share / self->sizes[1]; offset < end; offset += kLine)
      data[offset];
  };
  call.parallel(&call, read_share, threads_, 0);
}

}  // namespace tunesmith
