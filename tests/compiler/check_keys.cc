// check-keys MODEL...
// Prints the key of each workload that the models have, and fails if one does not give that
// workload back. It takes each for CPUs and for GPUs, open and fixed, in a lower precision, and as
// a batch. A model that is refused has no workloads.

#include <set>

#include "compiler/with_numerics.h"
#include "tests/harness/round_trip.h"

namespace tunesmith {
namespace {

class Checker {
 public:
  void Check(const Path& path) {
    ShapeRequest fixed;
    for (const Passes passes : {Passes::kForCpus, Passes::kForGpus}) {
      const std::optional<Model> model = Try(path, {}, passes);
      if (!model) return;
      Check(path, WithNumerics(*model, {.may_transform = false, .may_use_tf32 = true}));
      for (const OpenSize& size : model->open) fixed.by_dimension[size.name] = {{size.usual}};
      if (!model->open.empty()) Try(path, fixed, passes);
    }
    Try(path, {}, Passes::kForCpus, [](ImportedModel& model) { model.precision = DType::kBF16; });
    Try(path, fixed, Passes::kForCpus, [](ImportedModel& model) {
      model.samples = 3;
      model.batched_inputs.clear();
      for (const Port& input : model.graph.inputs)
        model.batched_inputs.push_back(!input.value->shape.empty() &&
                                       IsInteger(input.value->shape[0], 1));
    });
  }

  bool failed() const { return failed_; }

 private:
  std::optional<Model> Try(const Path& path, const ShapeRequest& request, Passes passes,
                           void (*change)(ImportedModel&) = nullptr) try {
    ImportedModel imported = ImportModel(path, request);
    if (change != nullptr) change(imported);
    Model model = Prepare(std::move(imported), {}, passes);
    Check(path, model);
    return model;
  } catch (const UserError&) {
    return std::nullopt;
  }

  void Check(const Path& path, const Model& model) {
    for (const Task* task : TasksToTune(model)) {
      if (!seen_.insert(ToString(task->workload)).second) continue;
      fmt::print("{}\n", task->workload.key);
      const std::optional<std::string> difference = DifferenceFromItsKey(task->workload);
      if (difference) fmt::print(stderr, "{}: {}\n", path.string(), *difference);
      failed_ |= difference.has_value();
    }
  }

  std::set<std::string> seen_;
  bool failed_ = false;
};

}  // namespace
}  // namespace tunesmith

int main(int count, char** arguments) {
  tunesmith::Checker checker;
  for (const char* path : std::span(arguments + 1, count - 1)) checker.Check(path);
  return checker.failed() ? 1 : 0;
}
