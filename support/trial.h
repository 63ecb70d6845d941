#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "support/key.h"
#include "support/schedule.h"

namespace tunesmith {

enum class Outcome : uint8_t { kOk, kNotBuilt, kWrong, kCrashed, kTimedOut };

std::string_view Name(Outcome outcome);
std::optional<Outcome> OutcomeNamed(std::string_view name);

// What came of checking and timing one candidate.
struct Measurement {
  Outcome outcome = Outcome::kOk;
  std::string cause;   // Of a failure.
  double seconds = 0;  // The median run.
  double ratio = 1;    // The median of its time over the anchor's, in runs that alternate.
};

// One immutable row of the database.
struct Trial {
  std::string id;  // Globally unique.
  Key key;
  std::string device;  // The exact model of the hardware.
  Schedule schedule;
  Schedule anchor;
  bool confirmation = false;  // A finalist timed again, at length. Only these choose a winner.
  Measurement measurement;
};

std::string NewTrialId();

// A schedule that has been confirmed for a key.
struct Record {
  Key key;
  Schedule schedule;
  Schedule anchor;
  double ratio = 1;  // The medians over its confirmations.
  double seconds = 0;
  int confirmations = 0;
};

}  // namespace tunesmith
