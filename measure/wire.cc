#include "measure/wire.h"

#include <nlohmann/json.hpp>

namespace tunesmith {

// MessagePack takes any bytes in a string, so machine code needs no escaping.
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(MachineCode, bytes, entry, scratch_bytes)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(PackingCode, operand, bytes, code)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Candidate, kernel, packings)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(BufferDescription, dtype, elements, constant, low, high)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Problem, buffers, reference, seed, flops)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Job, threads, problem, candidate, model_bytes, min_runs,
                                   min_seconds, give_up_ratio)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Measurement, outcome, cause, seconds, ratio)

namespace {

using Json = nlohmann::json;

std::string Pack(const Json& json) {
  std::string message;
  Json::to_msgpack(json, message);
  return message;
}

}  // namespace

std::string Encode(const Job& job) {
  Json json = job;
  if (job.anchor) json["anchor"] = *job.anchor;
  return Pack(json);
}

std::string Encode(const Measurement& measurement) { return Pack(measurement); }

Job DecodeJob(std::string_view message) {
  const Json json = Json::from_msgpack(message);
  auto job = json.get<Job>();
  if (json.contains("anchor")) job.anchor = json["anchor"].get<Candidate>();
  return job;
}

Measurement DecodeMeasurement(std::string_view message) {
  return Json::from_msgpack(message).get<Measurement>();
}

}  // namespace tunesmith
