#include "compiler/cpu/targets.h"

#include <llvm/MC/MCSubtargetInfo.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/TargetParser/AArch64TargetParser.h>
#include <llvm/TargetParser/X86TargetParser.h>

#include <algorithm>
#include <optional>

#include "compiler/cpu/architecture.h"
#include "runtime/hardware.h"
#include "support/error.h"
#include "support/processor.h"

namespace tunesmith {
namespace {

constexpr std::pair<std::string_view, std::string_view> kAliases[] = {
    {"sse4", "x86-64-v2"},         {"avx2", "x86-64-v3"},       {"avx512", "x86-64-v4"},
    {"neon", "aarch64"},           {"arm64", "aarch64"},        {"corei7", "nehalem"},
    {"corei7-avx", "sandybridge"}, {"core-avx-i", "ivybridge"}, {"core-avx2", "haswell"},
    {"skx", "skylake-avx512"},     {"slm", "silvermont"},       {"grace", "neoverse-v2"},
    {"cobalt-100", "neoverse-n2"},
};

// By the start of the name. They only steer estimates, so a processor that is missing loses little.
struct Caches {
  std::string_view family;
  int64_t l1_kib;
  int64_t l2_kib;
};
constexpr Caches kCaches[] = {
    {"znver4", 32, 1024},         {"znver5", 48, 1024},        {"znver", 32, 512},
    {"skylake-avx512", 32, 1024}, {"cascadelake", 32, 1024},   {"cooperlake", 32, 1024},
    {"icelake-server", 48, 1280}, {"icelake", 48, 512},        {"tigerlake", 48, 1280},
    {"alderlake", 48, 1280},      {"raptorlake", 48, 2048},    {"sapphirerapids", 48, 2048},
    {"emeraldrapids", 48, 2048},  {"graniterapids", 48, 2048}, {"x86-64-v4", 32, 1024},
    {"neoverse", 64, 1024},       {"apple", 128, 2048},        {"", 32, 256},
};

std::optional<Isa> IsaOf(const std::string& cpu) {
  if (cpu == "aarch64" || (cpu != "generic" && llvm::AArch64::parseCpu(cpu))) return Isa::kNeon;
  if (llvm::X86::parseArchX86(cpu, true) == llvm::X86::CK_None) return std::nullopt;
  const Architecture x86 = ArchitectureOf(Isa::kSse4);
  const std::unique_ptr<llvm::MCSubtargetInfo> info(
      x86.backend->createMCSubtargetInfo(x86.triple, cpu, ""));
  if (info->checkFeatures("+avx512vl,+avx512bw,+avx512dq")) return Isa::kAvx512;
  if (info->checkFeatures("+avx2,+fma,+bmi2")) return Isa::kAvx2;
  if (info->checkFeatures("+sse4.2")) return Isa::kSse4;
  return std::nullopt;
}

CpuFeatures FeaturesOf(const Target& target) {
  const Architecture architecture = ArchitectureOf(target.isa);
  const std::unique_ptr<llvm::MCSubtargetInfo> info(
      architecture.backend->createMCSubtargetInfo(architecture.triple, CpuName(target), ""));
  CpuFeatures features = 0;
  for (const CpuFeature feature : kCpuFeatures) {
    const std::string name = FeatureString(target.isa, feature);
    if (!name.empty() && info->checkFeatures(name)) features |= feature;
  }
  return features;
}

}  // namespace

std::string HostCpu() {
  for (const Isa isa : {Isa::kNeon, Isa::kAvx512, Isa::kAvx2, Isa::kSse4}) {
    if (runtime::MissingFeature(isa) == nullptr)
      return std::string(HostProcessor(isa, runtime::HostFeatures(isa)));
  }
  Fail(Status::kUnavailable, "this CPU lacks SSE4.2, the least that Tunesmith generates code for");
}

std::optional<Target> CpuTarget(std::string cpu) {
  for (const auto& [alias, name] : kAliases) {
    if (cpu == alias) cpu = name;
  }
  const std::optional<Isa> isa = IsaOf(cpu);
  if (!isa) return std::nullopt;
  const Caches& caches = *std::ranges::find_if(
      kCaches, [&](const Caches& known) { return cpu.starts_with(known.family); });
  Target target{.name = "cpu:" + cpu,
                .isa = *isa,
                .lanes = isa == Isa::kAvx512 ? 16 : (isa == Isa::kAvx2 ? 8 : 4),
                .registers = isa == Isa::kAvx512 || isa == Isa::kNeon ? 32 : 16,
                .l1_bytes = caches.l1_kib << 10,
                .l2_bytes = caches.l2_kib << 10};
  target.features = FeaturesOf(target);
  return target;
}

}  // namespace tunesmith
