#include "scheduler/latency_by_size.h"

#include <algorithm>

#include "measure/latency.h"
#include "scheduler/profile.h"
#include "support/abridge.h"
#include "support/arithmetic.h"
#include "support/text.h"

namespace tunesmith {

std::string SizedLatency::Name() const {
  std::vector<std::string> parts;
  const auto add = [&](const std::string& name, const std::string& size) {
    const std::string part = Printable(name) + "=" + size;
    if (std::ranges::count(parts, part) == 0) parts.push_back(part);
  };
  for (const auto& [name, dtype, dims, dimensions] : inputs) {
    for (size_t axis = 0; axis < dims.size(); ++axis) {
      if (!dimensions[axis].empty()) add(dimensions[axis], std::to_string(dims[axis]));
    }
    if (std::ranges::all_of(dimensions, &std::string::empty)) add(name, Join(dims, "x"));
  }
  return JoinSome(parts, ", ");
}

std::vector<SizedLatency> LatencyBySize(
    LoadedLibrary& library, const std::vector<std::vector<LoadedLibrary::Port>>& sizes) {
  constexpr double kSecondsForEach = 0.5;
  std::vector<SizedLatency> latencies;
  if (sizes.size() < 2) return latencies;
  for (std::vector<LoadedLibrary::Port> ports : sizes) {
    try {
      RunOnce(library, std::nullopt, ports);
    } catch (const UserError& error) {
      if (error.status() != Status::kRefused) throw;
      continue;
    }
    std::erase_if(ports, [](const auto& port) { return port.dimensions.empty(); });
    latencies.push_back(
        {ports, Median(TimeInTurns({[&] { return library.Run(); }}, kSecondsForEach)[0])});
  }
  return latencies;
}

}  // namespace tunesmith
