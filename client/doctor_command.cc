// tune doctor

#include "client/commands.h"
#include "client/remote_measurer.h"
#include "client/table.h"
#include "client/workspace.h"
#include "compiler/cpu/codegen.h"
#include "compiler/cuda/nvrtc.h"
#include "compiler/jobs.h"
#include "compiler/library/library.h"
#include "compiler/ops/operators.h"
#include "measure/local_measurer.h"
#include "runtime/hardware.h"
#include "support/text.h"

namespace tunesmith {
namespace {

constexpr int64_t kSize = 384;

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

std::string CheckDatabase(const Options& options) {
  if (const std::unique_ptr<Connection> server = Connect(options)) {
    return fmt::format("on server {}, with {}", ToString(server->access().address),
                       Count(std::ssize(ListWorkers(*server)), "worker"));
  }
  const Path path = DatabasePath(options);
  if (!Exists(path)) return Printable(path.string()) + " (not made yet)";
  const SqliteStore readable(path, SqliteStore::Mode::kRead);
  return Printable(path.string());
}

std::string DescribeTarget(const Target& target) {
  if (target.gpu) return fmt::format("{}, with NVRTC {}", target.name, NvrtcVersion());
  return fmt::format("{}; {}, {} registers of {} floats", Describe(target), Name(target.isa),
                     target.registers, target.lanes);
}

}  // namespace

Report DoctorCommand(const Options& options) {
  const Target target = LocalTarget(options);
  ExpectRunnable(target);
  const std::string database = CheckDatabase(options);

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
  const TemporaryFolder folder;
  WriteLibrary(model, target, ChooseSchedules(model, target, {}), {folder.path() / "model.so"});
  const LoadedLibrary loadable(folder.path() / "model.so", target.threads);

  return {{{"version", Release()},
           {"device", measurer.device()},
           {"target", target.name},
           {"threads", target.threads},
           {"gflops", FlopsOf(workload) / result.seconds * 1e-9}},
          FormatTable({
              {"tunesmith", fmt::format("{}, with LLVM and LLD {} and SQLite {}", Release(),
                                        LlvmVersion(), Sqlite::Version())},
              {"device", fmt::format("{}, {} usable", Printable(measurer.device()),
                                     Count(runtime::UsableCores(), "core"))},
              {"target", DescribeTarget(target)},
              {"worker", Printable(LocalMeasurer::WorkerPath().string())},
              {"database", database},
              {"kernel", fmt::format("{0}x{0}x{0} matrix product: right, {1} GFLOP/s", kSize,
                                     Gflops(FlopsOf(workload), result.seconds))},
              {"library", "links and loads"},
          })};
}

}  // namespace tunesmith
