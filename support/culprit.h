#pragma once

#include <cstdint>

#include "support/trial.h"

namespace tunesmith {

// A job runs three pieces of code in one process, and any of them can take it down.
enum class Culprit : uint8_t { kCandidate, kReference, kAnchor };

// What the cause of a failure starts with, if it was not the candidate's. Databases hold these.
constexpr char kTheReference[] = "the reference";
constexpr char kTheAnchor[] = "the anchor";

Culprit CulpritOf(const Measurement& failure);

}  // namespace tunesmith
