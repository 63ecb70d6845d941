#include "client/model_timer.h"

#include "client/progress.h"
#include "client/tensor_files.h"
#include "compiler/library/library.h"
#include "support/text.h"

namespace tunesmith {
namespace {

constexpr double kTimingSeconds = 3;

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

void ExpectTimed(const ModelMeasurement& result) {
  const std::string cause = Printable(result.cause);
  if (result.outcome == Outcome::kNotBuilt) Refuse("{}", cause);
  if (result.outcome == Outcome::kGivenUp)
    Fail(Status::kUnavailable, "no worker could time the whole model: {}", cause);
  if (result.seconds.size() != 2) Fail(Status::kInternal, "cannot time the whole model: {}", cause);
}

}  // namespace

ModelTimer::ModelTimer(const Workspace& workspace, const std::optional<std::vector<Tensor>>& inputs)
    : workspace_(workspace),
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
  const ModelMeasurement result = measurer.MeasureModel(job_);
  ExpectTimed(result);
  if (result.outcome != Outcome::kOk) {
    const std::string message =
        "the tuned model differs from the untuned one in " + Printable(result.cause);
    if (!workspace_.model.has_steps) Fail(Status::kWrongResult, "{}", message);
    Note(fmt::format(
        "note: {}\n  every kernel passed its own check, and this model rounds or compares floats, "
        "which a last digit can tip\n  check it on real data with `tune run --check`",
        message));
  }
  return {result.seconds[0], result.seconds[1], result.outcome == Outcome::kOk};
}

void ModelTimer::Build(const std::vector<ChosenSchedule>& schedules, const Path& library) const {
  WriteLibrary(workspace_.model, workspace_.target, schedules,
               {.path = library, .dump = workspace_.dump});
}

}  // namespace tunesmith
