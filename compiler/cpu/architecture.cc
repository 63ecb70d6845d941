#include "compiler/cpu/architecture.h"

#include <llvm/MC/TargetRegistry.h>
#include <llvm/Support/TargetSelect.h>

#include <mutex>

#include "support/error.h"
#include "support/processor.h"
#include "support/text.h"

namespace tunesmith {

Architecture ArchitectureOf(Isa isa) {
  static std::once_flag registered;
  std::call_once(registered, [] {
    LLVMInitializeX86TargetInfo();
    LLVMInitializeX86Target();
    LLVMInitializeX86TargetMC();
    LLVMInitializeX86AsmPrinter();
    LLVMInitializeX86AsmParser();
    LLVMInitializeAArch64TargetInfo();
    LLVMInitializeAArch64Target();
    LLVMInitializeAArch64TargetMC();
    LLVMInitializeAArch64AsmPrinter();
  });
  constexpr const char* kBaselines[] = {"x86-64-v2", "x86-64-v3", "x86-64-v4", "generic"};
  const std::string triple =
      isa == Isa::kNeon ? "aarch64-unknown-linux-gnu" : "x86_64-unknown-linux-gnu";
  std::string error;
  const llvm::Target* backend = llvm::TargetRegistry::lookupTarget(triple, error);
  Check(backend != nullptr, error);
  return {backend, triple, kBaselines[static_cast<int>(isa)]};
}

std::string FeatureString(Isa isa, CpuFeatures features) {
  struct Names {
    CpuFeature feature;
    std::string_view by_isa[4];
  };
  constexpr Names kNames[] = {{kHalfConversion, {"+f16c", "+f16c", "+f16c", "+fp-armv8"}},
                              {kByteDots, {"", "+avxvnni", "+avx512vnni", "+i8mm"}},
                              {kSignedByteDots, {"", "", "", "+dotprod"}},
                              {kBfloat16Dots, {"", "", "+avx512bf16", "+bf16"}}};
  static_assert(std::size(kNames) == std::size(kCpuFeatures));
  std::vector<std::string> names;
  for (const auto& [feature, by_isa] : kNames) {
    if ((features & feature) != 0) names.emplace_back(by_isa[static_cast<int>(isa)]);
  }
  return Join(names, ",");
}

std::string CpuName(const Target& target) {
  const std::string name = target.gpu ? std::string(LevelName(target.isa))
                                      : target.name.substr(target.name.find(':') + 1);
  return name == "aarch64" ? "generic" : name;
}

}  // namespace tunesmith
