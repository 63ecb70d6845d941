#include "runtime/hardware.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <ctime>

#include "runtime/cgroup.h"

#if defined(__x86_64__)
#include <cpuid.h>
#else
#include <sys/auxv.h>
#endif

namespace tunesmith::runtime {

#if defined(__x86_64__)

const char* MissingFeature(Isa set, CpuFeatures features) {
  using enum Isa;
  if (set == kNeon) return "NEON";

  enum Word { kLeaf1Ecx, kLeaf7Ebx, kLeaf7Ecx, kSubleaf1Eax, kExtendedEcx, kSavedState, kWords };
  unsigned words[kWords] = {};
  unsigned unused = 0;
  __get_cpuid(1, &unused, &unused, &words[kLeaf1Ecx], &unused);
  __get_cpuid_count(7, 0, &unused, &words[kLeaf7Ebx], &words[kLeaf7Ecx], &unused);
  __get_cpuid_count(7, 1, &words[kSubleaf1Eax], &unused, &unused, &unused);
  __get_cpuid(0x80000001, &unused, &unused, &words[kExtendedEcx], &unused);
  if (words[kLeaf1Ecx] & bit_OSXSAVE)
    asm("xgetbv" : "=a"(words[kSavedState]), "=d"(unused) : "c"(0));

  struct Part {
    Isa since;
    Word word;
    unsigned bits;
    const char* name;
    CpuFeatures needed_by = 0;  // In a level before that.
  };
  // The levels x86-64-v2, v3 and v4.
  static constexpr Part kParts[] = {
      {kSse4, kLeaf1Ecx, bit_SSE3 | bit_SSSE3 | bit_SSE4_1 | bit_SSE4_2 | bit_POPCNT, "SSE4.2"},
      {kAvx2, kLeaf7Ebx, bit_AVX2, "AVX2"},
      {kAvx2, kLeaf1Ecx, bit_AVX | bit_F16C, "F16C", kHalfConversion},
      {kAvx2, kSavedState, 0x6, "AVX enabled by the operating system", kHalfConversion},
      {kAvx2, kLeaf1Ecx, bit_FMA, "FMA"},
      {kAvx2, kLeaf1Ecx, bit_MOVBE, "MOVBE"},
      {kAvx2, kLeaf7Ebx, bit_BMI | bit_BMI2, "BMI2"},
      {kAvx2, kExtendedEcx, bit_LZCNT, "LZCNT"},
      {kAvx512, kLeaf7Ebx, bit_AVX512F | bit_AVX512DQ | bit_AVX512CD | bit_AVX512BW | bit_AVX512VL,
       "AVX-512"},
      {kAvx512, kSavedState, 0xe0, "AVX-512 enabled by the operating system"},
  };
  for (const Part& part : kParts) {
    const bool needed = part.since <= set || (part.needed_by & features) != 0;
    if (needed && (words[part.word] & part.bits) != part.bits) return part.name;
  }

  // Each instruction set has its own form of these.
  const auto lacks = [&](CpuFeature feature, Word word, unsigned bit) {
    return (features & feature) != 0 && (words[word] & bit) == 0;
  };
  if (set == kAvx512 && lacks(kByteDots, kLeaf7Ecx, bit_AVX512VNNI)) return "AVX-512 VNNI";
  if (set != kAvx512 && lacks(kByteDots, kSubleaf1Eax, bit_AVXVNNI)) return "AVX-VNNI";
  if (lacks(kBfloat16Dots, kSubleaf1Eax, bit_AVX512BF16)) return "AVX-512 BF16";
  return (features & kSignedByteDots) != 0 ? "Arm's dot product" : nullptr;
}

#else

const char* MissingFeature(Isa set, CpuFeatures features) {
  if (set != Isa::kNeon) return "x86-64";
  const auto lacks = [&](CpuFeature feature, unsigned long word, unsigned long bit) {
    return (features & feature) != 0 && (getauxval(word) & bit) == 0;
  };
  if (lacks(kSignedByteDots, AT_HWCAP, HWCAP_ASIMDDP)) return "Arm's dot product";
  if (lacks(kByteDots, AT_HWCAP2, HWCAP2_I8MM)) return "I8MM";
  return lacks(kBfloat16Dots, AT_HWCAP2, HWCAP2_BF16) ? "BF16" : nullptr;
}

#endif

CpuFeatures HostFeatures(Isa set) {
  CpuFeatures features = 0;
  for (const CpuFeature feature : kCpuFeatures) {
    if (MissingFeature(set, feature) == nullptr) features |= feature;
  }
  return features;
}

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
