#include "client/workspace.h"

#include <algorithm>

#include "client/convert.h"
#include "client/library_prefix.h"
#include "compiler/cpu/targets.h"
#include "compiler/library/library.h"
#include "measure/local_measurer.h"
#include "runtime/hardware.h"
#include "support/text.h"

namespace tunesmith {
namespace {

Model ReadModel(const Options& options, const std::optional<std::vector<Tensor>>& inputs,
                const IrDump& dump) {
  ResolveTarget(options.target);  // A mistyped target should not wait for a large model to load.
  ShapeRequest request = options.shapes;
  request.files = inputs;
  return Prepare(ConvertAndImport(options.model, request), dump);
}

std::unique_ptr<Store> OpenStore(const Options& options, SqliteStore::Mode mode) {
  if (mode == SqliteStore::Mode::kRead && !options.database && !Exists(DatabasePath(options)))
    return nullptr;
  return std::make_unique<SqliteStore>(DatabasePath(options), mode);
}

int ThreadsFromRecords(const Target& target, Store& store, const Model& model) {
  std::vector<std::string> workloads;
  workloads.reserve(model.tasks.size());
  for (const Task& task : model.tasks) workloads.push_back(task.workload.key);
  std::vector<int> counts;
  for (const Platform& platform : store.Platforms(target.name, workloads))
    counts.push_back(platform.threads);
  if (counts.size() > 1) {
    Fail(Status::kUsage,
         "the database has records for {} at several thread counts\n  choose one: --threads {}",
         target.name, Join(Dims(counts.begin(), counts.end()), " or --threads "));
  }
  return counts.empty() ? 1 : counts[0];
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
  if (!MeansHost(options.target) && ResolveTarget(options.target).name != library.target()) {
    Fail(Status::kUsage, "the library was compiled for {}, not {}", Printable(library.target()),
         Quoted(options.target));
  }
}

}  // namespace

Target TargetFor(const Options& options, Store* store, const Model* model) {
  Target target = ResolveTarget(options.target);
  if (options.threads) {
    target.threads = *options.threads;
  } else if (MeansHost(options.target)) {
    target.threads = runtime::UsableCores();
  } else if (store != nullptr) {
    target.threads = ThreadsFromRecords(target, *store, *model);
  }
  return target;
}

Path DatabasePath(const Options& options) { return options.database.value_or("tune.db"); }

Workspace::Workspace(const Options& options, SqliteStore::Mode mode,
                     const std::optional<std::vector<Tensor>>& inputs)
    : dump{options.dump_folder},
      model(ReadModel(options, inputs, dump)),
      store(OpenStore(options, mode)),
      target(TargetFor(options, store.get(), &model)) {}

std::vector<ChosenSchedule> Workspace::Schedules() const {
  if (!store) return ChooseSchedules(model, target, {});
  std::vector<Key> keys;
  for (const Task& task : model.tasks) {
    if (task.tunable()) keys.push_back(KeyFor(task.workload, target));
  }
  const std::vector<std::vector<Record>> found = store->Lookup(keys, Neighbours::kOnMiss);
  return ChooseSchedules(model, target, [&](const Key& key) {
    return found.at(std::ranges::find(keys, key) - keys.begin());
  });
}

std::unique_ptr<LoadedLibrary> Workspace::Load(const std::vector<ChosenSchedule>& schedules) const {
  ExpectRunnable(target);
  const TemporaryFolder folder;
  const Path path = folder.path() / "model.so";
  WriteLibrary(model, target, schedules, {.path = path, .dump = dump});
  return std::make_unique<LoadedLibrary>(path, target.threads);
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
  return workspace.Load(schedules);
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
  return fmt::format("{}, {}", target.name, Count(target.threads, "thread"));
}

}  // namespace tunesmith
