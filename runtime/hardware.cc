#include "runtime/hardware.h"

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <cstdio>
#include <cstring>
#include <ctime>

#if defined(__x86_64__)
#include <cpuid.h>
#endif

namespace tunesmith::runtime {
namespace {

// Reads a small file as a C string, which is empty on failure.
template <size_t kSize>
void ReadText(const char* folder, const char* name, char (&text)[kSize]) {
  char path[PATH_MAX + 32];
  snprintf(path, sizeof(path), "%s/%s", folder, name);
  const int file = open(path, O_RDONLY | O_CLOEXEC);
  text[file < 0 ? 0 : std::max<ssize_t>(read(file, text, kSize - 1), 0)] = '\0';
  if (file >= 0) close(file);
}

// Consumes a number and the character after it. "max" and "-1" give zero.
int64_t TakeNumber(const char*& text) {
  int64_t number = 0;
  for (; *text >= '0' && *text <= '9'; ++text) number = number * 10 + (*text - '0');
  if (*text != '\0') ++text;
  return number;
}

int64_t CoresInQuota(const char* quota_text, const char* period_text) {
  const int64_t quota = TakeNumber(quota_text);
  if (period_text == nullptr) period_text = quota_text;
  const int64_t period = TakeNumber(period_text);
  return quota > 0 && period > 0 ? (quota + period - 1) / period : INT_MAX;
}

int64_t CgroupCores() {
  char quota[64];
  char period[64];
  ReadText("/sys/fs/cgroup/cpu", "cpu.cfs_quota_us", quota);
  ReadText("/sys/fs/cgroup/cpu", "cpu.cfs_period_us", period);
  int64_t cores = CoresInQuota(quota, period);

  // In version 2, any group from this process's own up to the root may hold the limit.
  char groups[2048];
  ReadText("/proc/self", "cgroup", groups);
  const char* own = strstr(groups, "0::");
  own = own != nullptr ? own + 3 : "";
  char folder[PATH_MAX];
  snprintf(folder, sizeof(folder), "/sys/fs/cgroup%.*s", static_cast<int>(strcspn(own, "\n")), own);
  for (; strlen(folder) >= strlen("/sys/fs/cgroup"); *strrchr(folder, '/') = '\0') {
    ReadText(folder, "cpu.max", quota);
    cores = std::min(cores, CoresInQuota(quota, nullptr));
  }
  return cores;
}

}  // namespace

#if defined(__x86_64__)

const char* MissingFeature(Isa set) {
  using enum Isa;
  if (set == kNeon) return "NEON";

  enum Word { kLeaf1Ecx, kLeaf7Ebx, kExtendedEcx, kSavedState, kWords };
  unsigned words[kWords] = {};
  unsigned unused = 0;
  __get_cpuid(1, &unused, &unused, &words[kLeaf1Ecx], &unused);
  __get_cpuid_count(7, 0, &unused, &words[kLeaf7Ebx], &unused, &unused);
  __get_cpuid(0x80000001, &unused, &unused, &words[kExtendedEcx], &unused);
  if (words[kLeaf1Ecx] & bit_OSXSAVE)
    asm("xgetbv" : "=a"(words[kSavedState]), "=d"(unused) : "c"(0));

  struct Feature {
    Isa since;
    Word word;
    unsigned bits;
    const char* name;
  };
  // The levels x86-64-v2, v3 and v4.
  static constexpr Feature kFeatures[] = {
      {kSse4, kLeaf1Ecx, bit_SSE3 | bit_SSSE3 | bit_SSE4_1 | bit_SSE4_2 | bit_POPCNT, "SSE4.2"},
      {kAvx2, kLeaf7Ebx, bit_AVX2, "AVX2"},
      {kAvx2, kSavedState, 0x6, "AVX enabled by the operating system"},
      {kAvx2, kLeaf1Ecx, bit_FMA, "FMA"},
      {kAvx2, kLeaf1Ecx, bit_F16C, "F16C"},
      {kAvx2, kLeaf1Ecx, bit_MOVBE, "MOVBE"},
      {kAvx2, kLeaf7Ebx, bit_BMI | bit_BMI2, "BMI2"},
      {kAvx2, kExtendedEcx, bit_LZCNT, "LZCNT"},
      {kAvx512, kLeaf7Ebx, bit_AVX512F | bit_AVX512DQ | bit_AVX512CD | bit_AVX512BW | bit_AVX512VL,
       "AVX-512"},
      {kAvx512, kSavedState, 0xe0, "AVX-512 enabled by the operating system"},
  };
  for (const Feature& feature : kFeatures) {
    if (feature.since <= set && (words[feature.word] & feature.bits) != feature.bits) {
      return feature.name;
    }
  }
  return nullptr;
}

#else

const char* MissingFeature(Isa set) { return set == Isa::kNeon ? nullptr : "x86-64"; }

#endif

int UsableCores() {
  // A compiled library binds libc's symbols without versions, and the oldest sched_getaffinity
  // takes other arguments than today's.
  uint64_t mask[64] = {};
  syscall(SYS_sched_getaffinity, 0, sizeof(mask), mask);
  int64_t cores = 0;
  for (uint64_t word : mask) {
    for (; word != 0; word &= word - 1) ++cores;
  }
  return static_cast<int>(std::max<int64_t>(1, std::min(cores, CgroupCores())));
}

int64_t MonotonicNanoseconds() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1'000'000'000 + now.tv_nsec;
}

}  // namespace tunesmith::runtime
