#include "compiler/targets.h"

#include <algorithm>
#include <cctype>

#include "compiler/cpu/targets.h"
#include "compiler/cuda/targets.h"
#include "runtime/cuda/gpu.h"
#include "runtime/hardware.h"
#include "runtime/last_error.h"
#include "support/error.h"
#include "support/text.h"

namespace tunesmith {
namespace {

struct Spelling {
  std::string kind = "cpu";
  std::string name;

  bool means_host() const { return name == "native" || name == "host"; }
};

Spelling Parse(std::string_view spelling) {
  std::string text;
  for (const unsigned char c : spelling) {
    if (std::isspace(c) == 0) text += c == '_' ? '-' : static_cast<char>(std::tolower(c));
  }
  for (const std::string kind : {"cpu", "cuda"}) {
    if (text == kind) return {kind, "host"};
    if (text.starts_with(kind + ":")) return {kind, text.substr(kind.size() + 1)};
  }
  return {text.starts_with("sm-") ? "cuda" : "cpu", text};
}

std::string HostGpu() {
  runtime::Driver driver;
  runtime::GpuDescription gpu;
  if (!runtime::Describe(driver, 0, gpu)) {
    Fail(Status::kUnavailable,
         "{}\n  to compile without a GPU, name one, such as --target cuda:sm_90",
         Printable(runtime::LastError()));
  }
  return std::to_string(gpu.sm);
}

// What little code runs on a GPU's host is for any processor like this machine's.
std::optional<Target> GpuTarget(const std::string& name) {
  const std::optional<GpuModel> gpu = GpuNamed(name);
  if (!gpu) return std::nullopt;
  Target target = *CpuTarget(runtime::MissingFeature(Isa::kNeon) == nullptr ? "neon" : "sse4");
  target.name = fmt::format("cuda:sm_{}", gpu->sm);
  target.gpu = gpu;
  return target;
}

}  // namespace

bool MeansHost(std::string_view spelling) { return Parse(spelling).means_host(); }

std::string TargetNameOrKind(std::string_view spelling) {
  return MeansHost(spelling) ? Parse(spelling).kind : ResolveTarget(spelling).name;
}

Target ResolveTarget(std::string_view spelling) {
  const Spelling parts = Parse(spelling);
  if (parts.kind == "cuda") {
    if (std::optional<Target> target = GpuTarget(parts.means_host() ? HostGpu() : parts.name))
      return *target;
    Fail(Status::kUsage,
         "unknown target {}\n  use cuda for this machine's GPU, or an architecture from "
         "cuda:sm_75 on, such as cuda:sm_80 or cuda:sm_90",
         Quoted(spelling));
  }
  if (std::optional<Target> target = CpuTarget(parts.means_host() ? HostCpu() : parts.name))
    return *target;
  Fail(Status::kUsage,
       "unknown target {}\n  use cpu for this machine, a level (cpu:x86-64-v2, cpu:x86-64-v3, "
       "cpu:x86-64-v4, cpu:aarch64),\n  a processor as LLVM names it (cpu:znver3, "
       "cpu:icelake-server, cpu:neoverse-n1), or a GPU (cuda, cuda:sm_90)",
       Quoted(spelling));
}

}  // namespace tunesmith
