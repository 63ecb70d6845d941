#include "client/workspace.h"

#include <algorithm>

#include "client/files/convert.h"
#include "client/files/own_files.h"
#include "client/output/progress.h"
#include "client/remote/await_workers.h"
#include "client/remote/store.h"
#include "compiler/targets.h"
#include "compiler/with_numerics.h"
#include "scheduler/stored_schedules.h"
#include "support/processor.h"
#include "support/text.h"

namespace tunesmith {
namespace {

Target TargetToBuildFor(const TargetRequest& request, const Workspace& workspace) {
  Connection* server = workspace.server.get();
  ListHardware workers;
  if (server != nullptr) workers = [server] { return HardwareOfWorkers(*server); };
  if (const auto target =
          ChooseTarget(request, TasksToTune(workspace.model), workspace.store.get(), workers))
    return *target;
  Fail(Status::kUnavailable,
       "server {} has neither a worker nor a record to take the target from\n  name one, such as "
       "--target {}",
       ToString(server->access().address),
       NamesGpu(WishOf(request).target) ? "cuda:sm_90" : "cpu:x86-64-v3");
}

}  // namespace

std::unique_ptr<Connection> Connect(const std::optional<ServerAccess>& server) {
  return server ? std::make_unique<Connection>(*server, Note) : nullptr;
}

std::unique_ptr<Store> OpenStore(const DatabaseFile& file, Connection* server,
                                 SqliteStore::Mode mode) {
  if (server != nullptr) return MakeRemoteStore(*server);
  if (mode == SqliteStore::Mode::kRead && !file.named && !Exists(file.path())) return nullptr;
  auto store = std::make_unique<SqliteStore>(file.path(), mode);
  if (mode == SqliteStore::Mode::kWrite) store->ExpectFitToWrite();
  return store;
}

Model ReadModel(const ModelOptions& options, const std::optional<std::vector<Tensor>>& inputs,
                const PlatformWish& wish) {
  const IrDump dump{options.dump_folder};
  if (dump.folder) ExpectPlaceForDump(*dump.folder);
  ShapeRequest request = options.shapes;
  request.files = inputs;
  ImportedModel imported = ConvertAndImport(options.path, request);
  imported.keeps_cache = options.keep_cache;
  imported.precision = options.precision;
  Model model = Prepare(std::move(imported), dump, PassesFor(wish));
  if (std::ranges::any_of(model.open, &OpenSize::guessed)) {
    Note(fmt::format(
        "note: the model takes any size, and is made fast for: {}\n  one number there fixes a size",
        Printable(FlagsForSamples(model.graph.inputs, model.open))));
  }
  return WithNumerics(std::move(model),
                      {.may_transform = options.winograd, .may_use_tf32 = options.tf32});
}

Workspace::Workspace(const WorkspaceOptions& options,
                     const std::optional<std::vector<Tensor>>& inputs)
    : dump{options.model.dump_folder},
      // A mistyped target should not wait for a large model to load.
      model(ReadModel(options.model, inputs, WishOf(options.target))),
      server(Connect(options.database.server)),
      store(OpenStore(options.database.file, server.get(), SqliteStore::Mode::kRead)),
      target(TargetToBuildFor(options.target, *this)) {}

std::vector<ChosenSchedule> Workspace::Schedules() const {
  return store ? StoredSchedules(*store, model, target) : ChooseSchedules(model, target, {});
}

std::string CountSources(const std::vector<ChosenSchedule>& schedules) {
  std::vector<std::string> counts;
  for (const Source source : {Source::kTuned, Source::kNearest, Source::kFallback}) {
    counts.push_back(fmt::format(
        "{} {}", std::ranges::count(schedules, source, &ChosenSchedule::source), Name(source)));
  }
  return Join(counts, ", ");
}

std::string Describe(const Target& target) {
  if (target.gpu) return target.name;
  return fmt::format("{}, {}", target.name, Count(target.threads, "thread"));
}

}  // namespace tunesmith
