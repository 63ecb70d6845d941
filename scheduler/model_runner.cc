#include "scheduler/model_runner.h"

#include <algorithm>
#include <utility>

#include "measure/model_bench.h"
#include "scheduler/made_up_inputs.h"
#include "scheduler/stored_schedules.h"
#include "support/text.h"

namespace tunesmith {
namespace {

bool HasBranches(const Graph& graph) {
  return std::ranges::any_of(graph.nodes, [](const Node& node) {
    return node.Is<kind::If>() || std::ranges::any_of(node.bodies(), HasBranches);
  });
}

}  // namespace

std::vector<LoadedLibrary::Port> InputPorts(const Model& model) {
  std::vector<LoadedLibrary::Port> ports;
  for (const auto& [name, value] : model.graph.inputs)
    ports.push_back({name, value->dtype, UsualDims(value->shape, model.open)});
  return ports;
}

ModelRunner::ModelRunner(Model model, const std::optional<std::vector<Tensor>>& inputs,
                         Target target, int threads, Measurer& measurer)
    : model_(std::move(model)),
      given_(inputs ? SomeInputs(inputs->begin(), inputs->end())
                    : SomeInputs(model_.graph.inputs.size())),
      target_(std::move(target)),
      measurer_(measurer),
      job_{.threads = threads} {
  for (const Task& task : model_.tasks) job_.flops += task.MostFlops();
}

ModelRunner::ModelRunner(StandIn stand_in, Target target, int threads, Measurer& measurer)
    : ModelRunner(std::move(stand_in.model), std::nullopt, std::move(target), threads, measurer) {
  given_ = std::move(stand_in.fixed_inputs);
  stands_in_ = true;
}

bool ModelRunner::makes_up_inputs() const {
  return std::ranges::any_of(given_, [](const std::optional<Tensor>& input) { return !input; });
}

void ModelRunner::AvoidFaultsIn(Store& store) {
  const size_t known = faults_.size();
  faults_ = StoredFaults(store, model_, target_);
  if (faults_.size() == known) return;
  const std::optional<Schedules> before = std::exchange(untuned_schedules_, std::nullopt);
  if (before && !std::ranges::equal(*before, UntunedSchedules(), {}, &ChosenSchedule::schedule,
                                    &ChosenSchedule::schedule))
    untuned_.clear();
}

const Schedules& ModelRunner::UntunedSchedules() {
  if (!untuned_schedules_) untuned_schedules_ = ChooseSchedules(model_, target_, {}, faults_);
  return *untuned_schedules_;
}

const Path& ModelRunner::Untuned() {
  if (!untuned_.empty()) return untuned_;
  Build(UntunedSchedules(), PathFor("untuned"));
  return untuned_ = PathFor("untuned");
}

const ModelJob& ModelRunner::Job() {
  if (!job_.inputs.empty()) return job_;
  job_.inputs = folder_.path() / "inputs";
  const auto takes = [&](const std::vector<Tensor>& inputs) {
    WriteInputs(inputs);
    return !RefusedItsInputs(Measure({Untuned()}));
  };
  WriteInputs(makes_up_inputs() ? MakeUpInputs(InputPorts(model_), takes) : std::vector<Tensor>());
  return job_;
}

void ModelRunner::WriteInputs(const std::vector<Tensor>& made_up) const {
  PendingFile file(job_.inputs);
  for (size_t index = 0; index < given_.size(); ++index)
    file.Append(given_[index] ? given_[index]->bytes() : made_up[index].bytes());
  file.Commit();
}

void ModelRunner::Build(const Schedules& schedules, const Path& library, const IrDump& dump) {
  WriteLibrary(model_, target_, schedules, {.path = library, .dump = dump, .compiled = &compiled_});
}

ModelMeasurement ModelRunner::Measure(const std::vector<Path>& libraries, double seconds) {
  ModelJob job = Job();
  job.libraries = libraries;
  job.seconds = seconds;
  return measurer_.MeasureModel(job);
}

bool ModelRunner::Ran(const ModelMeasurement& result) const {
  if (!result.seconds.empty()) return true;
  const bool refused = RefusedItsInputs(result);
  if (refused && (stands_in_ || (makes_up_inputs() && HasBranches(model_.graph)))) return false;
  const std::string cause = Printable(result.cause);
  if (result.outcome == Outcome::kNotBuilt)
    Refuse("{}{}", cause, refused && makes_up_inputs() ? kMadeUpInputsAdvice : "");
  Fail(result.outcome == Outcome::kGivenUp ? Status::kUnavailable : Status::kInternal,
       "cannot run the whole model: {}", cause);
}

}  // namespace tunesmith
