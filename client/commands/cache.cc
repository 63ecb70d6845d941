// tune cache: the second level of the cache. A library is named by all that it is made from, so it
// is compiled only if that is new. A note spares the import while the model's records stay the
// same.

#include "cache/digest.h"
#include "cache/file_digest.h"
#include "client/commands/commands.h"
#include "client/flags/flag_values.h"
#include "client/flags/model_flags.h"
#include "client/output/progress.h"
#include "client/remote/report_misses.h"
#include "client/workspace.h"
#include "compiler/cuda/nvrtc.h"
#include "compiler/library/library.h"
#include "compiler/onnx/import.h"
#include "compiler/onnx/outline.h"
#include "runtime/hardware.h"
#include "support/text.h"

namespace tunesmith {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ModelMetadata, producer_name, domain, description, graph_name,
                                   graph_description, version, custom_metadata_map)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(DeclaredPort, name, element_type, has_rank, sizes, names)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ModelOutline, metadata, inputs, outputs, free_dimensions,
                                   external_files)

namespace {

using cache::DigestOf;
using cache::Folder;
using cache::Kind;
using Words = std::vector<std::string>;

struct CacheOptions : WorkspaceOptions {
  Words free_dims;
  bool may_defer = false;
  bool no_db = false;

  void Declare(Flags& flags) {
    flags.Repeatable({"--free-dim", "batch=8",
                      "As --dim, if the model has such a name or denotation (repeatable)"},
                     free_dims);
    flags.Switch("--may-defer", "Give no library, and no error, if fixed sizes might cure one",
                 may_defer);
    flags.Switch("--keep-cache", "Keep a decoder's past and present in the session",
                 model.keep_cache);
    flags.Switch("--no-db", "Read no database, even if one is named", no_db);
    WorkspaceOptions::Declare(flags, ModelOptions::Use::kBuild);
    flags.AfterParsing([this] {
      if (model.inputs || model.dump_folder)
        Fail(Status::kUsage, "`tune cache` takes neither --inputs nor --dump-ir");
      if (no_db) database = {};
    });
  }
};

// What the last import of a model found.
struct Imported {
  ModelOutline outline;
  Words weights;  // The digest of each external file.
  Words tuned_workloads;
  Words built_workloads;
  std::string records;  // The digest of what the database had for those.
  std::vector<std::pair<std::string, double>> misses;  // The workload of each, and its flops.
  int64_t weight_bytes = 0;
  std::string library;
  std::string obstacle;  // Why there is none.
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Imported, outline, weights, tuned_workloads, built_workloads,
                                   records, misses, weight_bytes, library, obstacle)

// The library is to run here, whatever workers a server has.
Target TargetHere(TargetRequest request) {
  request.threads = request.threads.value_or(runtime::UsableCores());
  return LocalTarget(request);
}

bool HasOpenShape(const DeclaredPort& input) {
  return !input.has_rank || std::ranges::any_of(input.sizes, [](int64_t size) { return size < 0; });
}

class CachedBuild {
 public:
  CachedBuild(const CacheOptions& options, const Folder& folder)
      : options_(options),
        folder_(folder),
        target_(TargetHere(options.target)),
        model_(DigestOfFile(options.model.path, folder)),
        name_(DigestOf({DigestOfFile("/proc/self/exe", folder), target_.gpu ? NvrtcVersion() : "",
                        model_, target_.name, std::to_string(target_.threads),
                        DigestOf(FlagsOf(options.model)), DigestOf(options.free_dims),
                        options.model.keep_cache ? "kept" : ""})),
        workshop_(folder, name_) {}

  Report Run() {
    const std::optional<ServerAccess>& server = options_.database.server;
    Json database_files = Json::object();
    if (!server && !options_.no_db) {
      // Before the records are read, so that it is never newer than they are.
      const Path file = options_.database.file.path();
      database_files[file.string()] = DigestOfFile(file, folder_);
    }
    const Imported imported = server ? FindThrough(*server) : Find(nullptr);

    Json weight_files = Json::object();
    for (size_t index = 0; const std::string& name : imported.outline.external_files)
      weight_files[Beside(name).string()] = imported.weights[index++];
    const bool deferred = imported.library.empty();
    const std::string library = deferred ? "" : folder_.PathTo(imported.library, Kind::kLibrary);
    return {{{"library", library},
             {"obstacle", imported.obstacle},
             {"warning", warning_},
             {"work", work_},
             {"target", target_.name},
             {"threads", target_.threads},
             {"model", nlohmann::json(imported.outline)},
             {"model_digest", model_},
             {"weight_files", weight_files},
             {"database_files", database_files},
             {"files_tell_all", !server && !target_.gpu}},
            (deferred ? imported.obstacle : Printable(library)) + "\n"};
  }

 private:
  Imported Find(Connection* server) {
    const std::unique_ptr<Store> store =
        options_.no_db ? nullptr
                       : OpenStore(options_.database.file, server, SqliteStore::Mode::kRead);
    std::optional<Imported> imported = Recall(name_);
    if (!imported || DigestOfRecords(store.get(), *imported) != imported->records)
      imported = Import();
    if (server != nullptr) ReportMisses(options_.model.path, MissesOf(*imported), *store);
    return std::move(*imported);
  }

  // An outage of the server does not stop what has started with it before.
  Imported FindThrough(const ServerAccess& server) {
    const std::string name = DigestOf({name_, "from", ToString(server.address)});
    try {
      Imported imported = Find(Connect(server).get());
      Remember(name, imported);
      return imported;
    } catch (const UserError& error) {
      if (error.status() != Status::kUnavailable) throw;
      std::optional<Imported> last = Recall(name);
      if (!last) throw;
      warning_ = fmt::format("the library has the records that its server gave last time: {}",
                             error.what());
      Note("note: " + warning_);
      return std::move(*last);
    }
  }

  std::vector<Miss> MissesOf(const Imported& imported) const {
    std::vector<Miss> misses;
    misses.reserve(imported.misses.size());
    for (const auto& [workload, flops] : imported.misses) {
      misses.push_back({.key = {workload, target_.name, target_.threads},
                        .flops = flops,
                        .weight_bytes = imported.weight_bytes});
    }
    return misses;
  }

  Path Beside(const std::string& name) const { return options_.model.path.parent_path() / name; }

  Words DigestsOfWeights(const ModelOutline& outline) const {
    Words digests;
    for (const std::string& name : outline.external_files)
      digests.push_back(DigestOfFile(Beside(name), folder_));
    return digests;
  }

  // Of all that StoredSchedules goes by. No database is as good as an empty one.
  std::string DigestOfRecords(Store* store, const Imported& imported) const {
    if (store == nullptr) return DigestOf({});
    const auto keys = [&](const Words& workloads) {
      std::vector<Key> all;
      for (const std::string& workload : workloads)
        all.push_back({workload, target_.name, target_.threads});
      return all;
    };
    Words parts;
    const auto found = store->Lookup(keys(imported.tuned_workloads), Neighbours::kOnMiss);
    for (size_t index = 0; index < found.size(); ++index) {
      for (const Record& record : found[index]) {
        const auto& [workload, target, threads] = record.key;
        parts.insert(parts.end(), {std::to_string(index), workload, target, std::to_string(threads),
                                   ToString(record.schedule)});
      }
    }
    for (const Trial& fault : store->Faults(keys(imported.built_workloads)))
      parts.push_back(fault.id);
    return DigestOf(parts);
  }

  void Remember(const std::string& name, const Imported& imported) const {
    std::string note;
    nlohmann::json::to_cbor(imported, note);
    if (folder_.Read(name, Kind::kNote) != note) folder_.Note(name, note);
  }

  // Nothing if its library is gone, or has other weights.
  std::optional<Imported> Recall(const std::string& name) {
    const auto note = nlohmann::json::from_cbor(folder_.Read(name, Kind::kNote).value_or(""),
                                                /*strict=*/true, /*allow_exceptions=*/false);
    if (!note.is_object()) return std::nullopt;
    Imported imported = note;
    held_ = folder_.Hold(imported.library);
    if (!held_ || DigestsOfWeights(imported.outline) != imported.weights) return std::nullopt;
    return imported;
  }

  WorkspaceOptions Resolved(const ModelOutline& outline) const {
    WorkspaceOptions options = options_;
    options.target = {{target_.name, target_.threads}};
    if (options_.no_db) {
      // With none named, a Workspace would read ./tune.db.
      options.database.file.named = workshop_.path() / "empty.db";
      OpenStore(options.database.file, nullptr, SqliteStore::Mode::kWrite);
    }
    for (const auto& [alias, size] : ParseShapeFlags({}, options_.free_dims).by_dimension) {
      if (!outline.free_dimensions.contains(alias)) continue;
      for (const std::string& name : outline.free_dimensions.at(alias))
        options.model.shapes.by_dimension.emplace(name, size);
    }
    return options;
  }

  // Which sizes would do cannot be told: the graph may take few, such as those of a window of
  // audio.
  bool FixedSizesMayCure(const UserError& error, const Imported& imported) const {
    if ((error.status() != Status::kRefused && error.status() != Status::kUsage) ||
        std::ranges::count(imported.weights, "") > 0 ||
        std::ranges::none_of(imported.outline.inputs, HasOpenShape))
      return false;
    RefuseIfUnsupported(options_.model.path);
    return true;
  }

  Imported Import() {
    const Path& path = options_.model.path;
    Imported imported{.outline = ReadOutline(path)};
    imported.weights = DigestsOfWeights(imported.outline);
    std::optional<const Workspace> made;
    try {
      made.emplace(Resolved(imported.outline), std::nullopt);
    } catch (const UserError& error) {
      if (!options_.may_defer || !FixedSizesMayCure(error, imported)) throw;
      imported.obstacle = error.what();
      return imported;
    }
    const Workspace& workspace = *made;
    if (DigestOfFile(path, folder_) != model_ ||
        DigestsOfWeights(imported.outline) != imported.weights)
      Refuse("{} or its weights changed while they were read\n  try again", Quoted(path.string()));

    for (const Task* task : TasksToTune(workspace.model))
      imported.tuned_workloads.push_back(task->workload.key);
    for (const Task& task : workspace.model.tasks)
      imported.built_workloads.push_back(task.workload.key);
    imported.records = DigestOfRecords(workspace.store.get(), imported);
    const std::vector<ChosenSchedule> schedules = workspace.Schedules();
    for (const Miss& miss : FindMisses(workspace, schedules))
      imported.misses.emplace_back(miss.key.workload, miss.flops);
    imported.weight_bytes = workspace.model.weight_bytes;
    imported.library = Build(workspace.model, schedules, imported.weights);
    // A tuner may have added some between the two readings.
    if (DigestOfRecords(workspace.store.get(), imported) == imported.records)
      Remember(name_, imported);
    return imported;
  }

  // Returns the library's name.
  std::string Build(const Model& model, const std::vector<ChosenSchedule>& schedules,
                    const Words& weights) {
    Words parts = {name_, DigestOf(weights)};
    for (const ChosenSchedule& chosen : schedules) parts.push_back(ToString(chosen.schedule));
    std::string library = DigestOf(parts);
    held_ = folder_.Hold(library);
    work_ = held_ ? "imported" : "compiled";
    if (held_) return library;
    const Path file = workshop_.path() / "model.so";
    WriteLibrary(model, target_, schedules, {.path = file});
    held_ = folder_.Adopt(file, library);
    folder_.Trim();
    return library;
  }

  const CacheOptions& options_;
  const Folder& folder_;
  Target target_;
  std::string model_;  // Its digest.
  std::string name_;   // Of all but the weights and the records.
  cache::Workshop workshop_;
  std::optional<Descriptor> held_;
  std::string_view work_ = "none";
  std::string warning_;
};

Report BuildIntoCache(const CacheOptions& options) {
  const Folder folder;
  return CachedBuild(options, folder).Run();
}

}  // namespace

Action CacheCommand(Flags& flags) { return WithOptions(flags, BuildIntoCache); }

}  // namespace tunesmith
