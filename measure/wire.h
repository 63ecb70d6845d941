#pragma once

#include <string>
#include <string_view>

#include "support/job.h"
#include "support/trial.h"

// The messages between a measurer and its child. Both are of one build, so there are no versions.

namespace tunesmith {

std::string Encode(const Job& job);
std::string Encode(const Measurement& measurement);
Job DecodeJob(std::string_view message);
Measurement DecodeMeasurement(std::string_view message);

}  // namespace tunesmith
