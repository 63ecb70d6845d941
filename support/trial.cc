#include "support/trial.h"

#include <random>

#include "support/error.h"

namespace tunesmith {
namespace {

// In the order of Outcome. The database stores these words.
constexpr std::string_view kOutcomeNames[] = {"ok",      "not-built", "wrong",
                                              "crashed", "timed-out", "given-up"};

}  // namespace

std::string_view Name(Outcome outcome) { return kOutcomeNames[static_cast<int>(outcome)]; }

std::optional<Outcome> OutcomeNamed(std::string_view name) {
  for (const std::string_view& known : kOutcomeNames) {
    if (known == name) return static_cast<Outcome>(&known - kOutcomeNames);
  }
  return std::nullopt;
}

std::string NewId() {
  // The default source is RDSEED or RDRAND, which some processors have got wrong.
  std::random_device random("/dev/urandom");
  return fmt::format("{:08x}{:08x}{:08x}{:08x}", random(), random(), random(), random());
}

}  // namespace tunesmith
