#include "client/model_timer.h"

#include <algorithm>

#include "client/progress.h"
#include "client/tensor_files.h"
#include "compiler/library/library.h"
#include "compiler/without_winograd.h"
#include "support/text.h"

namespace tunesmith {
namespace {

constexpr double kTimingSeconds = 3;
constexpr double kSecondLookSeconds = 10;
constexpr double kGainWorthASecondLook = 1.03;
constexpr double kCheckingSeconds = 0.01;

void WriteInputs(const Graph& graph, const std::optional<std::vector<Tensor>>& given,
                 const Path& path) {
  std::vector<LoadedLibrary::Port> ports;
  for (const auto& [name, value] : graph.inputs)
    ports.push_back({name, value->dtype, AsDims(value->shape).value()});
  const std::vector<Tensor> inputs = InputsFor(ports, given);
  ExpectInputsFit(ports, inputs);
  PendingFile file(path);
  for (const Tensor& input : inputs) file.Append(input.bytes());
  file.Commit();
}

void ExpectTimed(const ModelMeasurement& result, bool made_up_inputs) {
  const std::string cause = Printable(result.cause);
  if (result.outcome == Outcome::kNotBuilt)
    Refuse("{}{}", cause, made_up_inputs ? kMadeUpInputsAdvice : "");
  if (result.outcome == Outcome::kGivenUp)
    Fail(Status::kUnavailable, "no worker could time the whole model: {}", cause);
  if (result.seconds.size() != 2) Fail(Status::kInternal, "cannot time the whole model: {}", cause);
}

}  // namespace

ModelTimer::ModelTimer(const Workspace& workspace, const std::optional<std::vector<Tensor>>& inputs)
    : workspace_(workspace),
      made_up_inputs_(!inputs),
      job_{.threads = workspace.target.threads,
           .libraries = {folder_.path() / "untuned.so", folder_.path() / "tuned.so"},
           .inputs = folder_.path() / "inputs",
           .seconds = kTimingSeconds} {
  for (const Task& task : workspace.model.tasks) job_.flops += task.uses * FlopsOf(task.workload);
  WriteInputs(workspace.model.graph, inputs, job_.inputs);
  Build(ChooseSchedules(workspace.model, workspace.target, {}), job_.libraries[0]);
}

ModelTimer::Times ModelTimer::Compare(const std::vector<ChosenSchedule>& schedules,
                                      Measurer& measurer) const {
  Build(schedules, job_.libraries[1]);
  const bool accurate = std::ranges::none_of(schedules, UsesWinograd, &ChosenSchedule::schedule) ||
                        MatchesDirectBuild(measurer);
  ModelMeasurement result = measurer.MeasureModel(job_);
  if (const Gain gain = GainOf(result); gain.within_noise && gain.speedup > kGainWorthASecondLook) {
    ModelJob longer = job_;
    longer.seconds = kSecondLookSeconds;
    result = measurer.MeasureModel(longer);
  }
  const bool same = Judge(result, "the untuned one", "");
  return {result.seconds[0], result.seconds[1], accurate && same, GainOf(result)};
}

bool ModelTimer::MatchesDirectBuild(Measurer& measurer) const {
  ModelJob job = job_;
  job.libraries[0] = folder_.path() / "direct.so";
  job.seconds = kCheckingSeconds;
  const Model direct = WithoutWinograd(workspace_.model);
  WriteLibrary(direct, workspace_.target, ChooseSchedules(direct, workspace_.target, {}),
               {job.libraries[0]});
  return Judge(measurer.MeasureModel(job), "a build without Winograd",
               "\n  tune and compile it with --no-winograd");
}

bool ModelTimer::Judge(const ModelMeasurement& result, std::string_view baseline,
                       std::string_view advice) const {
  ExpectTimed(result, made_up_inputs_);
  if (result.outcome == Outcome::kOk) return true;
  const std::string message =
      fmt::format("the tuned model differs from {} in {}", baseline, Printable(result.cause));
  if (!workspace_.model.has_steps) Fail(Status::kWrongResult, "{}{}", message, advice);
  Note(
      fmt::format("note: {}\n  every kernel passed its own check, and this model draws random "
                  "numbers, or rounds or compares floats, which a last digit can tip\n  check it "
                  "on real data with `tune run --check`",
                  message));
  return false;
}

void ModelTimer::Build(const std::vector<ChosenSchedule>& schedules, const Path& library) const {
  WriteLibrary(workspace_.model, workspace_.target, schedules,
               {.path = library, .dump = workspace_.dump});
}

}  // namespace tunesmith
