#include "measure/wire.h"

#include <nlohmann/json.hpp>

namespace tunesmith {

// MessagePack takes any bytes in a string, so machine code needs no escaping.
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(MachineCode, bytes, entry, scratch_bytes)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(PackingCode, operand, bytes, code)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Candidate, kernel, packings)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(BufferDescription, dtype, elements, constant, low, high)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Problem, buffers, reference, seed, flops, may_use_tf32)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Job, threads, problem, candidate, model_bytes, min_runs,
                                   min_seconds, give_up_ratio)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ModelJob, threads, libraries, inputs, flops, seconds, kernels)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Measurement, outcome, cause, seconds, ratio)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ModelMeasurement, outcome, cause, seconds, turns)

namespace {

using Json = nlohmann::json;

constexpr size_t kMaxCauseBytes = 4 << 10;

std::string Pack(const Json& json) {
  std::string message;
  Json::to_msgpack(json, message);
  return message;
}

template <typename Answer>
bool Unpack(std::string_view message, Outcome last, Answer& answer) try {
  Json::from_msgpack(message).get_to(answer);
  return answer.outcome <= last && answer.cause.size() <= kMaxCauseBytes;
} catch (const Json::exception&) {
  return false;
}

}  // namespace

std::string Encode(const Job& job) {
  Json json = job;
  if (job.anchor) json["anchor"] = *job.anchor;
  return Pack(json);
}

std::string Encode(const ModelJob& job) { return Pack(job); }

std::variant<Job, ModelJob> DecodeJob(std::string_view message) {
  const Json json = Json::from_msgpack(message);
  if (json.contains("libraries")) return json.get<ModelJob>();
  auto job = json.get<Job>();
  if (json.contains("anchor")) job.anchor = json["anchor"].get<Candidate>();
  return job;
}

std::string Encode(const Measurement& measurement) { return Pack(measurement); }

std::string Encode(ModelMeasurement measurement) {
  // It may quote a name from the model, of any length.
  measurement.cause = measurement.cause.substr(0, kMaxCauseBytes);
  return Pack(measurement);
}

bool Decode(std::string_view message, Measurement& measurement) {
  return Unpack(message, Outcome::kTimedOut, measurement);
}

bool Decode(std::string_view message, ModelMeasurement& measurement) {
  return Unpack(message, Outcome::kGivenUp, measurement);
}

}  // namespace tunesmith
