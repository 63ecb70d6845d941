#include "tests/harness/any_key.h"

#include "compiler/from_key.h"
#include "compiler/sketches/space.h"
#include "compiler/targets.h"
#include "compiler/workload/test_data.h"

namespace tunesmith {

std::optional<Workload> TakeAsKey(std::string_view text) {
  Workload workload;
  try {
    workload = WorkloadOfKey(text);
  } catch (const UserError& error) {
    Check(error.status() == Status::kRefused && *error.what() != '\0', "a refusal has no cause");
    return std::nullopt;
  }
  Check(workload.key == text, "a workload has another key");
  DescribeTestData(workload);
  static const Target kTargets[] = {ResolveTarget("cpu:znver3"), ResolveTarget("cuda:sm_90")};
  for (const Target& target : kTargets) {
    const ScheduleSpace space(workload, target);
    space.Lower(space.fallback());
  }
  return workload;
}

}  // namespace tunesmith
