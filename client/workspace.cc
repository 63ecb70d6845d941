#include "client/workspace.h"

#include <algorithm>

#include "client/choose_platform.h"
#include "client/convert.h"
#include "client/library_prefix.h"
#include "client/progress.h"
#include "client/remote_measurer.h"
#include "client/remote_store.h"
#include "compiler/library/library.h"
#include "compiler/targets.h"
#include "compiler/with_numerics.h"
#include "measure/local_measurer.h"
#include "runtime/hardware.h"
#include "scheduler/model_runner.h"
#include "support/processor.h"
#include "support/text.h"

namespace tunesmith {
namespace {

Model ReadModel(const Options& options, const std::optional<std::vector<Tensor>>& inputs,
                const IrDump& dump) {
  TargetNameOrKind(options.target);  // A mistyped target should not wait for a large model to load.
  ShapeRequest request = options.shapes;
  request.files = inputs;
  Model model = Prepare(ConvertAndImport(options.model, request), dump);
  return WithNumerics(std::move(model), {.may_transform = options.winograd});
}

Target TargetOn(const Platform& platform) {
  Target target = ResolveTarget(platform.target);
  target.threads = platform.threads;
  return target;
}

// With a server or a named target, nothing comes from this machine.
Target ChooseTarget(const Options& options, bool tunes, Workspace& workspace) {
  Connection* server = workspace.server.get();
  const bool named = !MeansHost(options.target);
  if (server == nullptr && (!named || !workspace.store)) return LocalTarget(options);
  const std::string name = TargetNameOrKind(options.target);
  const bool gpu = NamesGpu(name);
  const PlatformWish wish{name, gpu ? 1 : options.threads};
  const bool complete = named && wish.threads;

  if (server != nullptr && (tunes || !complete)) {
    if (const std::optional<Placement> placement =
            tunes ? AwaitWorkers(wish, *server) : ChooseWorkers(wish, ListWorkers(*server))) {
      workspace.workers = placement->hardware;
      return TargetOn(placement->platform);
    }
  }
  if (complete) return LocalTarget(options);

  std::vector<std::string> workloads;
  for (const Task& task : workspace.model.tasks) workloads.push_back(task.workload.key);
  if (const auto platform =
          ChooseFromRecords(wish, workspace.store->Platforms(wish.target, workloads)))
    return TargetOn(*platform);
  Fail(Status::kUnavailable,
       "server {} has neither a worker nor a record to take the target from\n  name one, such as "
       "--target {}",
       ToString(server->access().address), gpu ? "cuda:sm_90" : "cpu:x86-64-v3");
}

// A library's shapes and target are fixed, so flags can only agree with them.
void ExpectFlagsMatch(const Options& options, const LoadedLibrary& library) {
  for (const auto& [name, dims] : options.shapes.by_input) {
    const auto matches = [&, &wanted = name, &shape = dims](const LoadedLibrary::Port& port) {
      return (wanted.empty() || port.name == wanted) && port.dims == shape;
    };
    if (std::ranges::none_of(library.inputs(), matches)) {
      Fail(Status::kUsage,
           "the library has no input {} of shape {}\n  a compiled library's shapes are fixed: "
           "compile the model again",
           Quoted(name), ToString(dims));
    }
  }
  const std::string wanted = TargetNameOrKind(options.target);
  if (wanted != "cpu" && wanted != library.target() &&
      !library.target().starts_with(wanted + ":")) {
    Fail(Status::kUsage, "the library was compiled for {}, not {}", Printable(library.target()),
         Quoted(options.target));
  }
}

}  // namespace

Target LocalTarget(const Options& options) {
  Target target = ResolveTarget(options.target);
  if (target.gpu) return target;
  target.threads = options.threads.value_or(MeansHost(options.target) ? runtime::UsableCores() : 1);
  return target;
}

Path DatabasePath(const Options& options) { return options.database.value_or("tune.db"); }

std::unique_ptr<Connection> Connect(const Options& options) {
  return options.server ? std::make_unique<Connection>(*options.server, Note) : nullptr;
}

std::unique_ptr<Store> OpenStore(const Options& options, Connection* server,
                                 SqliteStore::Mode mode) {
  if (server != nullptr) return MakeRemoteStore(*server);
  if (mode == SqliteStore::Mode::kRead && !options.database && !Exists(DatabasePath(options)))
    return nullptr;
  auto store = std::make_unique<SqliteStore>(DatabasePath(options), mode);
  if (mode == SqliteStore::Mode::kWrite) store->ExpectFitToWrite();
  return store;
}

Workspace::Workspace(const Options& options, SqliteStore::Mode mode,
                     const std::optional<std::vector<Tensor>>& inputs)
    : dump{options.dump_folder},
      model(ReadModel(options, inputs, dump)),
      server(Connect(options)),
      store(OpenStore(options, server.get(), mode)) {
  target = ChooseTarget(options, mode == SqliteStore::Mode::kWrite, *this);
}

std::vector<ChosenSchedule> Workspace::Schedules() const {
  if (!store) return ChooseSchedules(model, target, {});
  std::vector<Key> keys;
  for (const Task& task : model.tasks) {
    if (task.tunable()) keys.push_back(KeyFor(task.workload, target));
  }
  const std::vector<std::vector<Record>> found = store->Lookup(keys, Neighbours::kOnMiss);
  const auto lookup = [&](const Key& key) {
    return found.at(std::ranges::find(keys, key) - keys.begin());
  };
  return ChooseSchedules(model, target, lookup, Faults());
}

std::vector<Trial> Workspace::Faults() const {
  return store ? StoredFaults(*store, model, target) : std::vector<Trial>();
}

std::unique_ptr<LoadedLibrary> LoadForRunning(const Options& options,
                                              const std::optional<std::vector<Tensor>>& inputs) {
  if (!NeedsConverting(options.model) && IsElfFile(options.model)) {
    auto library = std::make_unique<LoadedLibrary>(options.model, options.threads.value_or(0),
                                                   FindPrefix(options.model));
    ExpectFlagsMatch(options, *library);
    return library;
  }
  const Workspace workspace(options, SqliteStore::Mode::kRead, inputs);
  const std::vector<ChosenSchedule> schedules = workspace.Schedules();
  fmt::print(stderr, "compiling for {}: {}\n", Describe(workspace.target), CountSources(schedules));
  ExpectRunnable(workspace.target);
  const TemporaryFolder folder;
  const Path path = folder.path() / "model.so";
  WriteLibrary(workspace.model, workspace.target, schedules,
               {.path = path, .dump = workspace.dump});
  return std::make_unique<LoadedLibrary>(path, workspace.target.threads);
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
