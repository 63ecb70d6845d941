// Holds drawn schedules of recurrences in blocks to the reference that the host runs.

#include "tests/cuda/gpu_test.h"
#include "tests/harness/draw_wholes.h"
#include "tests/harness/property.h"

namespace tunesmith {
namespace {

class GpuStepsTest : public GpuTest {};

TEST_F(GpuStepsTest, ARecurrenceIsRightInABlockForEachSample) {
  CheckProperty(12, [&] {
    const Workload workload = DrawRecurrence();
    const ScheduleSpace space(workload, target);
    Schedule wanted = space.fallback();
    if (wanted.sketch != "gpu_steps") throw std::runtime_error(workload.key + " is not in blocks");
    for (auto& [decision, value] : wanted.decisions)
      value = int64_t{1} << (decision == "threads" ? Draw(5, 10) : Draw(0, 3));
    const Schedule schedule = space.Adapt(wanted).value();
    const Measurement result = measurer.Measure(JobFor(workload, space.Lower(schedule)));
    if (result.outcome != Outcome::kOk)
      throw std::runtime_error(workload.key + "\n" + ToString(schedule) + "\n" + result.cause);
  });
}

}  // namespace
}  // namespace tunesmith
