#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "support/key.h"
#include "support/schedule.h"

namespace tunesmith {

// kGivenUp: worker after worker was lost while it ran. That is not held against the schedule.
enum class Outcome : uint8_t { kOk, kNotBuilt, kWrong, kCrashed, kTimedOut, kGivenUp };

std::string_view Name(Outcome outcome);
std::optional<Outcome> OutcomeNamed(std::string_view name);

// How a trial was timed, from the least trusted to the most.
enum class Timing : uint8_t {
  kBrief,    // Enough to guide a search, but never to win.
  kLong,     // A finalist, again and at length.
  kInModel,  // Inside a whole model, where it meets the caches as its neighbours leave them.
};

std::string_view Name(Timing timing);
std::optional<Timing> TimingNamed(std::string_view name);

// What came of checking and timing one candidate.
struct Measurement {
  Outcome outcome = Outcome::kOk;
  std::string cause;   // Of a failure.
  double seconds = 0;  // The median run.
  double ratio = 1;    // The median of its time over the anchor's, in runs that alternate.
};

// What came of a ModelJob. It is kWrong if the outputs differ, and then it has times too.
struct ModelMeasurement {
  Outcome outcome = Outcome::kOk;
  std::string cause;
  std::vector<double> seconds;  // The median run of each library.
  // The libraries' turns, round after round: the median run, then the same for each of the job's
  // kernels, with all its calls together.
  std::vector<std::vector<double>> turns;
};

// One immutable row of the database.
struct Trial {
  std::string id;  // Globally unique.
  Key key;
  std::string device;  // The exact model of the hardware.
  Schedule schedule;
  Schedule anchor;
  Timing timing = Timing::kBrief;
  Measurement measurement;
  std::string created_at;  // UTC, in ISO 8601. A store sets it.
  double estimate = 0;  // The sketch's, in cycles, for cost models to learn from. Zero if unknown.
};

// 128 random bits, in hexadecimal.
std::string NewId();

// A schedule that has been confirmed for a key.
struct Record {
  Key key;
  Schedule schedule;
  Schedule anchor;
  double ratio = 1;  // The medians over its confirmations, or over those in a model if it has any.
  double seconds = 0;
  int confirmations = 0;
};

// What a database holds for a key.
struct KeySummary {
  Key key;
  int64_t trials = 0;  // Distinct schedules.
  std::optional<Record> winner;
};

// A target and a thread count: the half of a key that is not the workload.
struct Platform {
  std::string target;
  int threads = 1;

  auto operator<=>(const Platform&) const = default;
};

// A first record ends a miss that is waiting. One that has been begun lasts until its search is
// over, so that a search which was cut short is taken up again.
enum class MissState : uint8_t { kWaiting, kBegun, kFailed };

std::string_view Name(MissState state);
std::optional<MissState> MissStateNamed(std::string_view name);

// A key that builds wanted, and that had no usable record.
struct Miss {
  Key key;
  std::string model;  // Of the latest such build.
  double flops = 0;   // Of all the workload's uses in that model.
  int64_t builds = 1;
  std::string asked_at;      // UTC, in ISO 8601.
  int64_t weight_bytes = 0;  // Of that model. They decide how cold the caches are.
  MissState state = MissState::kWaiting;
  std::string cause;  // Of a failure.
};

// What a tuner has to say of a miss.
struct MissMark {
  Key key;
  std::optional<MissState> state;  // Nothing ends the miss.
  std::string cause;
};

}  // namespace tunesmith
