#include "proto/convert.h"

#include <tunesmith/v1/tuning.pb.h>

#include <limits>

#include "proto/fields.h"
#include "support/tensor.h"
#include "support/text.h"

namespace tunesmith {
namespace {

constexpr size_t kMaxWorkloadBytes = 256 << 10;
constexpr size_t kMaxScheduleBytes = 4096;
constexpr double kLargest = std::numeric_limits<double>::max();
constexpr double kSmallest = std::numeric_limits<double>::min();
constexpr int64_t kMaxBytes = int64_t{1} << 62;

int Threads(int threads) { return InRange("threads", threads, 1, kMaxJobThreads); }
double Positive(std::string_view field, double value) {
  return InRange(field, value, kSmallest, kLargest);
}

// The messages' values are one more, since their zero means none.
v1::Outcome ToProto(Outcome outcome) { return v1::Outcome(static_cast<int>(outcome) + 1); }
Outcome FromProto(v1::Outcome outcome) {
  return Outcome(InRange<int>("outcome", outcome, v1::OUTCOME_OK, v1::Outcome_MAX) - 1);
}
static_assert(static_cast<int>(Outcome::kGivenUp) + 1 == v1::Outcome_MAX);

v1::Timing ToProto(Timing timing) { return v1::Timing(static_cast<int>(timing) + 1); }
Timing FromProto(v1::Timing timing) {
  return Timing(InRange<int>("timing", timing, v1::TIMING_BRIEF, v1::Timing_MAX) - 1);
}
static_assert(static_cast<int>(Timing::kInModel) + 1 == v1::Timing_MAX);

MissState FromProto(v1::MissState state) {
  return MissState(InRange<int>("state", state, 0, v1::MissState_MAX));
}
static_assert(static_cast<int>(MissState::kFailed) == v1::MissState_MAX);

Schedule ScheduleIn(std::string_view field, const std::string& text) {
  std::optional<Schedule> schedule = ParseSchedule(Line(field, text, kMaxScheduleBytes));
  if (!schedule) Reject(Code::kInvalidArgument, "{} is not `sketch/version name=value ...`", field);
  return std::move(*schedule);
}

// Older clients sent a model's whole path, and older databases hold it. Any reader may list misses.
std::string FileName(const std::string& model) { return Path(model).filename(); }

v1::MachineCode ToProto(const MachineCode& code) {
  v1::MachineCode message;
  message.set_code(code.bytes);
  message.set_entry(code.entry);
  message.set_scratch_bytes(code.scratch_bytes);
  return message;
}

MachineCode FromProto(const v1::MachineCode& code) {
  if (code.code().empty()) Reject(Code::kInvalidArgument, "machine code is missing");
  return {code.code(), InRange("entry", code.entry(), 0, std::ssize(code.code()) - 1),
          InRange("scratch_bytes", code.scratch_bytes(), 0, kMaxBytes)};
}

v1::Candidate ToProto(const Candidate& candidate) {
  v1::Candidate message;
  *message.mutable_kernel() = ToProto(candidate.kernel);
  for (const PackingCode& packing : candidate.packings) {
    v1::Candidate::Packing& added = *message.add_packings();
    added.set_operand(packing.operand);
    added.set_packed_bytes(packing.bytes);
    *added.mutable_code() = ToProto(packing.code);
  }
  return message;
}

Candidate FromProto(const v1::Candidate& message, int buffers) {
  Candidate candidate{FromProto(message.kernel())};
  for (const v1::Candidate::Packing& packing : message.packings()) {
    candidate.packings.push_back({InRange("operand", packing.operand(), 1, buffers - 1),
                                  InRange("packed_bytes", packing.packed_bytes(), 0, kMaxBytes),
                                  FromProto(packing.code())});
  }
  return candidate;
}

BufferDescription FromProto(const v1::KernelJob::Buffer& buffer) {
  const std::optional<DType> dtype = DTypeNamed(Line("dtype", buffer.dtype(), kMaxNameBytes));
  if (!dtype) Reject(Code::kInvalidArgument, "dtype {} is not known", Quoted(buffer.dtype()));
  return {.dtype = *dtype,
          .elements = InRange("elements", buffer.elements(), 0, kMaxElements),
          .constant = buffer.constant(),
          .low = InRange("low", buffer.low(), -kLargest, kLargest),
          .high = InRange("high", buffer.high(), -kLargest, kLargest)};
}

}  // namespace

v1::Key ToProto(const Key& key) {
  v1::Key message;
  message.set_workload(key.workload);
  message.set_target(key.target);
  message.set_threads(key.threads);
  return message;
}

Key FromProto(const v1::Key& key) {
  return {Line("workload", key.workload(), kMaxWorkloadBytes),
          Line("target", key.target(), kMaxNameBytes), Threads(key.threads())};
}

v1::Measurement ToProto(const Measurement& measurement) {
  v1::Measurement message;
  message.set_outcome(ToProto(measurement.outcome));
  message.set_cause(measurement.cause.substr(0, kMaxCauseBytes));
  message.set_seconds(measurement.seconds);
  message.set_ratio(measurement.ratio);
  return message;
}

Measurement FromProto(const v1::Measurement& message) {
  Measurement measurement{FromProto(message.outcome()),
                          AtMost("cause", message.cause(), kMaxCauseBytes)};
  if (measurement.outcome == Outcome::kOk) {
    measurement.seconds = Positive("seconds", message.seconds());
    measurement.ratio = Positive("ratio", message.ratio());
  }
  return measurement;
}

v1::Trial ToProto(const Trial& trial) {
  v1::Trial message;
  message.set_id(trial.id);
  *message.mutable_key() = ToProto(trial.key);
  message.set_device(trial.device);
  message.set_schedule(ToString(trial.schedule));
  message.set_anchor(ToString(trial.anchor));
  message.set_timing(ToProto(trial.timing));
  *message.mutable_measurement() = ToProto(trial.measurement);
  message.set_created_at(trial.created_at);
  message.set_estimate(trial.estimate);
  return message;
}

Trial FromProto(const v1::Trial& trial) {
  return {.id = Id("id", trial.id()),
          .key = FromProto(trial.key()),
          .device = AtMost("device", trial.device(), kMaxNameBytes),
          .schedule = ScheduleIn("schedule", trial.schedule()),
          .anchor = ScheduleIn("anchor", trial.anchor()),
          .timing = FromProto(trial.timing()),
          .measurement = FromProto(trial.measurement()),
          .created_at = trial.created_at(),
          .estimate = InRange("estimate", trial.estimate(), 0, kLargest)};
}

v1::Record ToProto(const Record& record, const Key& asked_for) {
  v1::Record message;
  if (record.key != asked_for) *message.mutable_key() = ToProto(record.key);
  message.set_schedule(ToString(record.schedule));
  message.set_anchor(ToString(record.anchor));
  message.set_ratio(record.ratio);
  message.set_seconds(record.seconds);
  message.set_confirmations(record.confirmations);
  return message;
}

Record FromProto(const v1::Record& record, const Key& asked_for) {
  return {.key = record.has_key() ? FromProto(record.key()) : asked_for,
          .schedule = ScheduleIn("schedule", record.schedule()),
          .anchor = ScheduleIn("anchor", record.anchor()),
          .ratio = record.ratio(),
          .seconds = record.seconds(),
          .confirmations = record.confirmations()};
}

v1::Miss ToProto(const Miss& miss) {
  v1::Miss message;
  *message.mutable_key() = ToProto(miss.key);
  message.set_model(FileName(miss.model).substr(0, kMaxNameBytes));
  message.set_flops(miss.flops);
  message.set_builds(miss.builds);
  message.set_asked_at(miss.asked_at);
  message.set_weight_bytes(miss.weight_bytes);
  message.set_state(v1::MissState(miss.state));
  message.set_cause(miss.cause);
  return message;
}

Miss FromProto(const v1::Miss& miss) {
  return {.key = FromProto(miss.key()),
          .model = FileName(AtMost("model", miss.model(), kMaxNameBytes)),
          .flops = InRange("flops", miss.flops(), 0, kLargest),
          .builds = miss.builds(),
          .asked_at = miss.asked_at(),
          .weight_bytes = InRange("weight_bytes", miss.weight_bytes(), 0, kMaxBytes),
          .state = FromProto(miss.state()),
          .cause = AtMost("cause", miss.cause(), kMaxCauseBytes)};
}

v1::MissMark ToProto(const MissMark& mark) {
  v1::MissMark message;
  *message.mutable_key() = ToProto(mark.key);
  message.set_ends(!mark.state);
  if (mark.state) message.set_state(v1::MissState(*mark.state));
  message.set_cause(mark.cause);
  return message;
}

MissMark FromProto(const v1::MissMark& mark) {
  return {FromProto(mark.key()),
          mark.ends() ? std::nullopt : std::optional(FromProto(mark.state())),
          AtMost("cause", mark.cause(), kMaxCauseBytes)};
}

v1::KernelJob ToProto(const Job& job) {
  v1::KernelJob message;
  message.set_threads(job.threads);
  for (const BufferDescription& buffer : job.problem.buffers) {
    v1::KernelJob::Buffer& added = *message.add_buffers();
    added.set_dtype(std::string(Name(buffer.dtype)));
    added.set_elements(buffer.elements);
    added.set_constant(buffer.constant);
    added.set_low(buffer.low);
    added.set_high(buffer.high);
  }
  message.set_seed(job.problem.seed);
  message.set_flops(job.problem.flops);
  message.set_may_use_tf32(job.problem.may_use_tf32);
  *message.mutable_reference() = ToProto(job.problem.reference);
  *message.mutable_candidate() = ToProto(job.candidate);
  if (job.anchor) *message.mutable_anchor() = ToProto(*job.anchor);
  message.set_model_bytes(job.model_bytes);
  message.set_min_runs(job.min_runs);
  message.set_min_seconds(job.min_seconds);
  message.set_give_up_ratio(job.give_up_ratio);
  return message;
}

Job FromProto(const v1::KernelJob& message) {
  const int buffers = InRange("the number of buffers", message.buffers_size(), 1, 1 << 16);
  Job job{.threads = Threads(message.threads()),
          .problem = {.reference = FromProto(message.reference()),
                      .seed = message.seed(),
                      .flops = InRange("flops", message.flops(), 0, kLargest),
                      .may_use_tf32 = message.may_use_tf32()},
          .candidate = FromProto(message.candidate(), buffers),
          .model_bytes = InRange("model_bytes", message.model_bytes(), 0, kMaxBytes),
          .min_runs = InRange("min_runs", message.min_runs(), 0, 1 << 20),
          .min_seconds = InRange("min_seconds", message.min_seconds(), 0, 3600),
          .give_up_ratio = Positive("give_up_ratio", message.give_up_ratio())};
  for (const auto& buffer : message.buffers()) job.problem.buffers.push_back(FromProto(buffer));
  if (message.has_anchor()) job.anchor = FromProto(message.anchor(), buffers);
  return job;
}

v1::ModelJob ToProto(const ModelJob& job) {
  v1::ModelJob message;
  message.set_threads(job.threads);
  for (const Path& library : job.libraries) message.add_libraries(library.string());
  message.set_inputs(job.inputs.string());
  message.set_flops(job.flops);
  message.set_seconds(job.seconds);
  message.mutable_kernels()->Add(job.kernels.begin(), job.kernels.end());
  return message;
}

ModelJob FromProto(const v1::ModelJob& message) {
  InRange("the number of libraries", message.libraries_size(), 1, 16);
  ModelJob job{.threads = Threads(message.threads()),
               .inputs = Digest("inputs", message.inputs()),
               .flops = InRange("flops", message.flops(), 0, kLargest),
               .seconds = InRange("seconds", message.seconds(), 0, 3600)};
  for (const std::string& library : message.libraries())
    job.libraries.emplace_back(Digest("a library", library));
  InRange("the number of kernels", message.kernels_size(), 0, kMaxProfiledKernels);
  for (const std::string& kernel : message.kernels())
    job.kernels.push_back(AtMost("a kernel", kernel, kMaxWorkloadBytes));
  return job;
}

v1::ModelMeasurement ToProto(const ModelMeasurement& measurement) {
  v1::ModelMeasurement message;
  message.set_outcome(ToProto(measurement.outcome));
  message.set_cause(measurement.cause.substr(0, kMaxCauseBytes));
  message.mutable_seconds()->Add(measurement.seconds.begin(), measurement.seconds.end());
  for (const std::vector<double>& turn : measurement.turns)
    message.add_turns()->mutable_seconds()->Add(turn.begin(), turn.end());
  return message;
}

ModelMeasurement FromProto(const v1::ModelMeasurement& message) {
  ModelMeasurement measurement{FromProto(message.outcome()),
                               AtMost("cause", message.cause(), kMaxCauseBytes)};
  InRange("the number of times", message.seconds_size(), 0, 16);
  for (const double seconds : message.seconds())
    measurement.seconds.push_back(Positive("seconds", seconds));
  InRange("the number of turns", message.turns_size(), 0, kMaxTurns);
  for (const v1::ModelMeasurement::Turn& turn : message.turns()) {
    InRange("the times in a turn", turn.seconds_size(), 1, 1 + kMaxProfiledKernels);
    std::vector<double>& times = measurement.turns.emplace_back();
    for (const double seconds : turn.seconds())
      times.push_back(InRange("seconds", seconds, 0, kLargest));
  }
  return measurement;
}

v1::Hardware ToProto(const Hardware& hardware) {
  v1::Hardware message;
  message.set_target(hardware.target);
  message.set_threads(hardware.threads);
  message.set_processor(hardware.processor);
  return message;
}

Hardware FromProto(const v1::Hardware& hardware) {
  return {Line("target", hardware.target(), kMaxNameBytes), Threads(hardware.threads()),
          Line("processor", hardware.processor(), kMaxNameBytes)};
}

v1::Worker ToProto(const WorkerIdentity& worker) {
  v1::Worker message;
  message.set_id(worker.id);
  message.set_name(worker.name);
  *message.mutable_hardware() = ToProto(worker.hardware);
  message.set_device(worker.device);
  *message.mutable_version() = OurVersion();
  message.mutable_version()->set_release(worker.release);
  return message;
}

WorkerIdentity FromProto(const v1::Worker& worker) {
  return {.id = Id("id", worker.id()),
          .name = Line("name", worker.name(), kMaxNameBytes),
          .hardware = FromProto(worker.hardware()),
          .device = Line("device", worker.device(), kMaxNameBytes),
          .release = Line("release", worker.version().release(), kMaxNameBytes)};
}

v1::Version OurVersion() {
  v1::Version version;
  version.set_job_protocol(kJobProtocol);
  version.set_release(Release());
  return version;
}

void ExpectCompatible(const v1::Version& version) {
  if (version.job_protocol() == kJobProtocol) return;
  Reject(Code::kFailedPrecondition,
         "it is version {} with job protocol {}, and this program is version {} with job protocol "
         "{}: upgrade the older one",
         Release(), kJobProtocol, Printable(version.release().substr(0, 64)),
         version.job_protocol());
}

}  // namespace tunesmith
