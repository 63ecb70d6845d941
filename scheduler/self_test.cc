#include "scheduler/self_test.h"

#include "compiler/jobs.h"
#include "compiler/ops/operators.h"
#include "measure/local_measurer.h"
#include "scheduler/profile.h"

namespace tunesmith {
namespace {

constexpr int64_t kSize = SelfTest::kSize;

Model MatrixProduct() {
  ImportedModel imported;
  Graph& graph = imported.graph;
  graph.inputs = {{"x", NewValue(DType::kF32, {kSize, kSize})}};
  GraphBuilder builder(graph.nodes, "the test kernel");
  Call call(builder, 13, {graph.inputs[0].value, NewConstant(Tensor(DType::kF32, {kSize, kSize}))},
            {true}, {});
  graph.outputs = {{"y", FindOperator("MatMul")->define(call)[0]}};
  return Prepare(std::move(imported));
}

}  // namespace

SelfTest RunSelfTest(const Target& target) {
  const Model model = MatrixProduct();
  const Workload& workload = model.tasks[0].workload;
  const ScheduleSpace space(workload, target);
  LocalMeasurer measurer(target);
  const Measurement result =
      measurer.Measure({.threads = target.threads,
                        .problem = BuildProblem(workload, target, 0),
                        .candidate = BuildCandidate(space.Lower(space.fallback()), target),
                        .min_seconds = 0.2});
  if (result.outcome != Outcome::kOk) {
    const Status otherwise = target.gpu ? Status::kUnavailable : Status::kInternal;
    Fail(result.outcome == Outcome::kWrong ? Status::kWrongResult : otherwise,
         "the test kernel failed: {}", result.cause);
  }
  BuildAndLoad(model, target, ChooseSchedules(model, target, {}));
  return {measurer.device(), FlopsOf(workload), result.seconds};
}

}  // namespace tunesmith
