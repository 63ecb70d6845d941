#pragma once

#include <string>
#include <string_view>
#include <variant>

#include "support/job.h"
#include "support/trial.h"

// The messages between a measurer and its child. Both are of one build, so there are no versions.

namespace tunesmith {

std::string Encode(const Job& job);
std::string Encode(const ModelJob& job);
std::variant<Job, ModelJob> DecodeJob(std::string_view message);

// The child runs other people's code, so its answers are held to what an honest one could be.
constexpr size_t kMaxAnswerBytes = 512 << 10;

std::string Encode(const Measurement& measurement);
std::string Encode(ModelMeasurement measurement);

// False unless the message is such an answer.
bool Decode(std::string_view message, Measurement& measurement);
bool Decode(std::string_view message, ModelMeasurement& measurement);

}  // namespace tunesmith
