#include "tests/harness/round_trip.h"

#include "compiler/from_key.h"

namespace tunesmith {
namespace {

std::string LoopsOf(Workload workload) {
  Bindings names;
  const auto rename = [&](Axes& axes, std::string_view prefix) {
    const Axes named = AxesOver(ExtentsOf(axes), prefix);
    names = names + Bind(VariablesOf(axes), VariablesOf(named));
    axes = named;
  };
  rename(workload.steps, "step");
  for (Stage& stage : workload.stages) {
    rename(stage.spatial, "i");
    rename(stage.reduced, "r");
    stage = Substituted(stage, names);
    names.resize(workload.steps.size());
  }
  std::string text = ToString(workload);
  for (const Operand& operand : workload.operands) text += fmt::format("{} ", operand.bound);
  return text + fmt::format("{} {} {}\n", workload.numerics.may_transform,
                            workload.numerics.may_use_tf32, workload.repeats);
}

}  // namespace

std::optional<std::string> DifferenceFromItsKey(const Workload& workload) try {
  const std::string own = LoopsOf(workload);
  const std::string rebuilt = LoopsOf(WorkloadOfKey(workload.key));
  if (own == rebuilt) return std::nullopt;
  return fmt::format("the model has {}and its key gives {}", own, rebuilt);
} catch (const UserError& error) {
  return fmt::format("{}\nis refused: {}\n", workload.key, error.what());
}

}  // namespace tunesmith
