#include "support/processor.h"

#include <cstdlib>
#include <fstream>
#include <map>
#include <vector>

#include "support/error.h"

#if defined(__x86_64__)
#include <cpuid.h>
#endif

namespace tunesmith {
namespace {

using enum Isa;

constexpr std::string_view kLevels[] = {"x86-64-v2", "x86-64-v3", "x86-64-v4", "aarch64"};

// x86: 0xFFMMS, for the family, model and stepping. Arm: 0xIIPPP, for the implementer and part.
using Signature = unsigned;

enum class Vendor : uint8_t { kOther, kIntel, kAmd, kArm };

struct Models {
  Vendor vendor;
  Signature first;
  Signature last;
  Processor processor;
};

constexpr Models Intel(unsigned model, std::string_view name, Isa isa, CpuFeatures extras = 0) {
  return {Vendor::kIntel, 0x6000 | model << 4, 0x600f | model << 4, {name, isa, extras}};
}

constexpr Models Amd(unsigned first, unsigned last, std::string_view name, Isa isa,
                     CpuFeatures extras = 0) {
  return {Vendor::kAmd, first << 4, last << 4 | 0xf, {name, isa, extras}};
}

constexpr Models Arm(Signature part, std::string_view name, CpuFeatures extras = 0) {
  return {Vendor::kArm, part, part, {name, kNeon, extras}};
}

constexpr CpuFeatures kVnni = kByteDots;
constexpr CpuFeatures kVnniBf16 = kByteDots | kBfloat16Dots;
constexpr CpuFeatures kDot = kSignedByteDots;
constexpr CpuFeatures kAllDots = kSignedByteDots | kByteDots | kBfloat16Dots;

// The first row that matches holds.
// clang-format off
constexpr Models kModels[] = {
    Intel(0x1a, "nehalem", kSse4),          Intel(0x1e, "nehalem", kSse4),
    Intel(0x2e, "nehalem", kSse4),          Intel(0x25, "westmere", kSse4),
    Intel(0x2c, "westmere", kSse4),         Intel(0x2f, "westmere", kSse4),
    Intel(0x2a, "sandybridge", kSse4),      Intel(0x2d, "sandybridge", kSse4),
    Intel(0x3a, "ivybridge", kSse4, kHalfConversion),
    Intel(0x3e, "ivybridge", kSse4, kHalfConversion),
    Intel(0x3c, "haswell", kAvx2),          Intel(0x3f, "haswell", kAvx2),
    Intel(0x45, "haswell", kAvx2),          Intel(0x46, "haswell", kAvx2),
    Intel(0x3d, "broadwell", kAvx2),        Intel(0x47, "broadwell", kAvx2),
    Intel(0x4f, "broadwell", kAvx2),        Intel(0x56, "broadwell", kAvx2),
    Intel(0x4e, "skylake", kAvx2),          Intel(0x5e, "skylake", kAvx2),
    Intel(0x8e, "skylake", kAvx2),          Intel(0x9e, "skylake", kAvx2),
    Intel(0xa5, "skylake", kAvx2),          Intel(0xa6, "skylake", kAvx2),
    {Vendor::kIntel, 0x6550, 0x6554, {"skylake-avx512", kAvx512}},
    {Vendor::kIntel, 0x6555, 0x6557, {"cascadelake", kAvx512, kVnni}},
    Intel(0x55, "cooperlake", kAvx512, kVnniBf16),  Intel(0xa7, "rocketlake", kAvx512, kVnni),
    Intel(0x7d, "icelake-client", kAvx512, kVnni),  Intel(0x7e, "icelake-client", kAvx512, kVnni),
    Intel(0x6a, "icelake-server", kAvx512, kVnni),  Intel(0x6c, "icelake-server", kAvx512, kVnni),
    Intel(0x8c, "tigerlake", kAvx512, kVnni),       Intel(0x8d, "tigerlake", kAvx512, kVnni),
    Intel(0x97, "alderlake", kAvx2, kVnni),         Intel(0x9a, "alderlake", kAvx2, kVnni),
    Intel(0xb7, "raptorlake", kAvx2, kVnni),        Intel(0xba, "raptorlake", kAvx2, kVnni),
    Intel(0xbf, "raptorlake", kAvx2, kVnni),        Intel(0xaa, "meteorlake", kAvx2, kVnni),
    Intel(0xac, "meteorlake", kAvx2, kVnni),        Intel(0xc5, "arrowlake", kAvx2, kVnni),
    Intel(0xc6, "arrowlake-s", kAvx2, kVnni),       Intel(0xbd, "lunarlake", kAvx2, kVnni),
    Intel(0xaf, "sierraforest", kAvx2, kVnni),
    Intel(0x8f, "sapphirerapids", kAvx512, kVnniBf16),
    Intel(0xcf, "emeraldrapids", kAvx512, kVnniBf16),
    Intel(0xad, "graniterapids", kAvx512, kVnniBf16),

    Amd(0x1700, 0x172f, "znver1", kAvx2),   Amd(0x1730, 0x17ff, "znver2", kAvx2),
    Amd(0x1900, 0x190f, "znver3", kAvx2),   Amd(0x1920, 0x195f, "znver3", kAvx2),
    Amd(0x1910, 0x19ff, "znver4", kAvx512, kVnniBf16),
    Amd(0x1a00, 0x1aff, "znver5", kAvx512, kVnniBf16),

    Arm(0x41d03, "cortex-a53"),             Arm(0x41d05, "cortex-a55", kDot),
    Arm(0x41d08, "cortex-a72"),             Arm(0x41d0b, "cortex-a76", kDot),
    Arm(0x41d41, "cortex-a78", kDot),       Arm(0x41d42, "cortex-a78ae", kDot),
    Arm(0x41d0c, "neoverse-n1", kDot),      Arm(0x41d49, "neoverse-n2", kAllDots),
    Arm(0x41d8e, "neoverse-n3", kAllDots),  Arm(0x41d40, "neoverse-v1", kAllDots),
    Arm(0x41d4f, "neoverse-v2", kAllDots),  Arm(0x41d84, "neoverse-v3", kAllDots),
    Arm(0x46001, "a64fx"),                  Arm(0xc0ac3, "ampere1", kAllDots),
    Arm(0xc0ac4, "ampere1a", kAllDots),
};
// clang-format on

// The fields of the first core.
std::map<std::string, std::string> ReadCpuInfo() {
  std::map<std::string, std::string> fields;
  std::ifstream info("/proc/cpuinfo");
  for (std::string line; std::getline(info, line) && !line.empty();) {
    const size_t colon = line.find(": ");
    if (colon != std::string::npos)
      fields[line.substr(0, line.find('\t'))] = line.substr(colon + 2);
  }
  return fields;
}

std::pair<Vendor, Signature> Identify() {
#if defined(__x86_64__)
  unsigned vendor = 0;
  unsigned version = 0;
  unsigned unused = 0;
  __get_cpuid(0, &unused, &vendor, &unused, &unused);
  __get_cpuid(1, &version, &unused, &unused, &unused);
  const unsigned family = (version >> 8 & 0xf) + (version >> 20 & 0xff);
  const Signature signature = family << 12 | (version >> 16 & 0xf) << 8 | (version & 0xff);
  if (vendor == signature_INTEL_ebx) return {Vendor::kIntel, signature};
  return {vendor == signature_AMD_ebx ? Vendor::kAmd : Vendor::kOther, signature};
#else
  std::map<std::string, std::string> fields = ReadCpuInfo();
  const auto number = [&](const char* name) { return strtoul(fields[name].c_str(), nullptr, 16); };
  return {Vendor::kArm, number("CPU implementer") << 12 | number("CPU part")};
#endif
}

}  // namespace

std::vector<Processor> KnownProcessors() {
  std::vector<Processor> processors;
  for (const Models& models : kModels) processors.push_back(models.processor);
  return processors;
}

std::string_view LevelName(Isa isa) { return kLevels[static_cast<int>(isa)]; }

std::optional<Isa> LevelOf(std::string_view target) {
  for (const Isa isa : {kSse4, kAvx2, kAvx512, kNeon}) {
    if (target == fmt::format("cpu:{}", LevelName(isa))) return isa;
  }
  return std::nullopt;
}

std::optional<Isa> IsaOfProcessor(std::string_view target) {
  for (const Processor& known : KnownProcessors()) {
    if (target == fmt::format("cpu:{}", known.name)) return known.isa;
  }
  return LevelOf(target);
}

bool Covers(Isa isa, Isa wanted) { return isa == kNeon ? wanted == kNeon : wanted <= isa; }

std::string_view HostProcessor(Isa best, CpuFeatures features) {
  const auto [vendor, signature] = Identify();
  for (const Models& models : kModels) {
    if (models.vendor != vendor || signature < models.first || signature > models.last) continue;
    const auto& [name, isa, extras] = models.processor;
    return isa == best && (extras & ~features) == 0 ? name : LevelName(best);
  }
  return LevelName(best);
}

std::string HostDeviceModel() {
  std::map<std::string, std::string> fields = ReadCpuInfo();
  if (fields.contains("model name")) return fields["model name"];
  return fmt::format("Arm implementer {} part {}", fields["CPU implementer"], fields["CPU part"]);
}

}  // namespace tunesmith
