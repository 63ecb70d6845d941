#include "support/trial.h"

#include <algorithm>
#include <random>
#include <span>

#include "support/error.h"

namespace tunesmith {
namespace {

// In the order of their enums. The database stores these words.
constexpr std::string_view kOutcomeNames[] = {"ok",      "not-built", "wrong",
                                              "crashed", "timed-out", "given-up"};
constexpr std::string_view kTimingNames[] = {"brief", "long", "in-model"};
constexpr std::string_view kMissStateNames[] = {"waiting", "begun", "failed"};

template <typename Enum>
std::optional<Enum> Named(std::span<const std::string_view> names, std::string_view name) {
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) return std::nullopt;
  return static_cast<Enum>(found - names.begin());
}

}  // namespace

std::string_view Name(Outcome outcome) { return kOutcomeNames[static_cast<int>(outcome)]; }
std::string_view Name(Timing timing) { return kTimingNames[static_cast<int>(timing)]; }

std::optional<Outcome> OutcomeNamed(std::string_view name) {
  return Named<Outcome>(kOutcomeNames, name);
}

std::optional<Timing> TimingNamed(std::string_view name) {
  return Named<Timing>(kTimingNames, name);
}

std::string_view Name(MissState state) { return kMissStateNames[static_cast<int>(state)]; }

std::optional<MissState> MissStateNamed(std::string_view name) {
  return Named<MissState>(kMissStateNames, name);
}

std::string NewId() {
  // The default source is RDSEED or RDRAND, which some processors have got wrong.
  std::random_device random("/dev/urandom");
  return fmt::format("{:08x}{:08x}{:08x}{:08x}", random(), random(), random(), random());
}

}  // namespace tunesmith
