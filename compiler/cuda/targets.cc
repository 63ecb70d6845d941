#include "compiler/cuda/targets.h"

#include <algorithm>
#include <string>

#include "support/text.h"

namespace tunesmith {
namespace {

constexpr GpuModel kModels[] = {
    {75, 1024, 64 << 10, 40, 64, 200},       // T4
    {80, 2048, 163 << 10, 108, 64, 1100},    // A100
    {86, 1536, 99 << 10, 72, 128, 400},      // A10
    {87, 1536, 163 << 10, 16, 128, 150},     // Orin
    {89, 1536, 99 << 10, 142, 128, 350},     // L40
    {90, 2048, 227 << 10, 132, 128, 1700},   // H100
    {100, 2048, 227 << 10, 148, 128, 4000},  // B200
    {103, 2048, 227 << 10, 148, 128, 4000},  // B300
    {110, 1536, 227 << 10, 20, 128, 180},    // Thor
    {120, 1536, 99 << 10, 170, 128, 700},    // RTX 5090
    {121, 1536, 99 << 10, 48, 128, 110},     // GB10
};

}  // namespace

std::optional<GpuModel> GpuNamed(std::string_view name) {
  constexpr int64_t kMostPlausible = 299;
  std::string digits(name.substr(name.starts_with("sm") ? 2 : 0));
  std::erase_if(digits, [](char c) { return c == '_' || c == '-' || c == '.'; });
  const int64_t sm = ParseInteger(digits).value_or(0);
  if (const auto* known = std::ranges::find(kModels, sm, &GpuModel::sm); known != std::end(kModels))
    return *known;
  GpuModel newer = std::end(kModels)[-1];
  if (sm < newer.sm || sm > kMostPlausible) return std::nullopt;
  newer.sm = static_cast<int>(sm);
  return newer;
}

}  // namespace tunesmith
