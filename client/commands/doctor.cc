// tune doctor

#include "client/commands/commands.h"
#include "client/output/table.h"
#include "client/remote/measurer.h"
#include "client/workspace.h"
#include "compiler/cpu/codegen.h"
#include "compiler/cuda/nvrtc.h"
#include "measure/local_measurer.h"
#include "runtime/hardware.h"
#include "scheduler/self_test.h"
#include "support/text.h"

namespace tunesmith {
namespace {

struct DoctorOptions {
  TargetOptions target;
  DatabaseOptions database;

  void Declare(Flags& flags) {
    target.Declare(flags);
    database.Declare(flags);
  }
};

std::string CheckDatabase(const DatabaseOptions& database) {
  if (const std::unique_ptr<Connection> server = Connect(database.server)) {
    return fmt::format("on server {}, with {}", ToString(server->access().address),
                       Count(std::ssize(ListWorkers(*server)), "worker"));
  }
  const Path path = database.file.path();
  if (!Exists(path)) return Printable(path.string()) + " (not made yet)";
  const SqliteStore readable(path, SqliteStore::Mode::kRead);
  return Printable(path.string());
}

std::string DescribeTarget(const Target& target) {
  if (target.gpu) return fmt::format("{}, with NVRTC {}", target.name, NvrtcVersion());
  return fmt::format("{}; {}, {} registers of {} floats", Describe(target), Name(target.isa),
                     target.registers, target.lanes);
}

Report Examine(const DoctorOptions& options) {
  const Target target = LocalTarget(options.target);
  ExpectRunnable(target);
  const std::string database = CheckDatabase(options.database);

  const SelfTest test = RunSelfTest(target);

  return {{{"version", Release()},
           {"device", test.device},
           {"target", target.name},
           {"threads", target.threads},
           {"gflops", test.flops / test.seconds * 1e-9}},
          FormatTable({
              {"tunesmith", fmt::format("{}, with LLVM and LLD {} and SQLite {}", Release(),
                                        LlvmVersion(), Sqlite::Version())},
              {"device", fmt::format("{}, {} usable", Printable(test.device),
                                     Count(runtime::UsableCores(), "core"))},
              {"target", DescribeTarget(target)},
              {"worker", Printable(LocalMeasurer::WorkerPath().string())},
              {"database", database},
              {"kernel", fmt::format("{0}x{0}x{0} matrix product: right, {1} GFLOP/s",
                                     SelfTest::kSize, Gflops(test.flops, test.seconds))},
              {"library", "links and loads"},
          })};
}

}  // namespace

Action DoctorCommand(Flags& flags) { return WithOptions(flags, Examine); }

}  // namespace tunesmith
