// tune cache: the second level of the cache. A library is named by all that it is made from, so it
// is compiled only if that is new. A note spares the import while the model's records stay the
// same.

#include "cache/digest.h"
#include "cache/file_digest.h"
#include "client/commands/commands.h"
#include "client/flags/flag_values.h"
#include "client/flags/model_flags.h"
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

  void Declare(Flags& flags) {
    flags.Repeatable({"--free-dim", "batch=8",
                      "As --dim, if the model has such a name or denotation (repeatable)"},
                     free_dims);
    flags.Switch("--may-defer", "Give no library, and no error, if fixed sizes might cure one",
                 may_defer);
    flags.Switch("--keep-cache", "Keep a decoder's past and present in the session",
                 model.keep_cache);
    WorkspaceOptions::Declare(flags, ModelOptions::Use::kBuild);
    flags.AfterParsing([this] {
      if (model.inputs || model.dump_folder)
        Fail(Status::kUsage, "only `tune compile` takes --inputs and --dump-ir");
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
  std::string library;
  std::string obstacle;  // Why there is none.
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Imported, outline, weights, tuned_workloads, built_workloads,
                                   records, library, obstacle)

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
    const DatabaseFile& file = options_.database.file;
    const std::unique_ptr<Connection> server = Connect(options_.database.server);
    // Before the records are read, so that it is never newer than they are.
    const std::string database = server ? "" : DigestOfFile(file.path(), folder_);
    std::optional<Imported> imported =
        Recall(OpenStore(file, server.get(), SqliteStore::Mode::kRead).get());
    if (!imported) imported = Import();

    Json database_files = Json::object();
    if (!server) database_files[file.path().string()] = database;
    Json weight_files = Json::object();
    for (size_t index = 0; const std::string& name : imported->outline.external_files)
      weight_files[Beside(name).string()] = imported->weights[index++];
    const bool deferred = imported->library.empty();
    const std::string library = deferred ? "" : folder_.PathTo(imported->library, Kind::kLibrary);
    return {{{"library", library},
             {"obstacle", imported->obstacle},
             {"work", work_},
             {"target", target_.name},
             {"threads", target_.threads},
             {"model", nlohmann::json(imported->outline)},
             {"model_digest", model_},
             {"weight_files", weight_files},
             {"database_files", database_files},
             {"files_tell_all", !server && !target_.gpu}},
            (deferred ? imported->obstacle : Printable(library)) + "\n"};
  }

 private:
  Path Beside(const std::string& name) const { return options_.model.path.parent_path() / name; }

  Words DigestsOfWeights(const ModelOutline& outline) const {
    Words digests;
    for (const std::string& name : outline.external_files)
      digests.push_back(DigestOfFile(Beside(name), folder_));
    return digests;
  }

  // Of all that StoredSchedules goes by.
  std::string DigestOfRecords(Store* store, const Imported& imported) const {
    if (store == nullptr) return "";
    const auto keys = [&](const Words& workloads) {
      std::vector<Key> all;
      for (const std::string& workload : workloads)
        all.push_back({workload, target_.name, target_.threads});
      return all;
    };
    Words parts;
    for (const auto& records : store->Lookup(keys(imported.tuned_workloads), Neighbours::kOnMiss)) {
      parts.push_back(std::to_string(records.size()));
      for (const Record& record : records) {
        const auto& [workload, target, threads] = record.key;
        parts.insert(parts.end(),
                     {workload, target, std::to_string(threads), ToString(record.schedule)});
      }
    }
    for (const Trial& fault : store->Faults(keys(imported.built_workloads)))
      parts.push_back(fault.id);
    return DigestOf(parts);
  }

  std::optional<Imported> Recall(Store* store) {
    const auto note = nlohmann::json::from_cbor(folder_.Read(name_, Kind::kNote).value_or(""),
                                                /*strict=*/true, /*allow_exceptions=*/false);
    if (!note.is_object()) return std::nullopt;
    Imported imported = note;
    held_ = folder_.Hold(imported.library);
    if (!held_ || DigestsOfWeights(imported.outline) != imported.weights ||
        DigestOfRecords(store, imported) != imported.records)
      return std::nullopt;
    return imported;
  }

  WorkspaceOptions Resolved(const ModelOutline& outline) const {
    WorkspaceOptions options = options_;
    options.target = {{target_.name, target_.threads}};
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
    imported.library = Build(workspace, imported.weights);
    // A tuner may have added some between the two readings.
    if (DigestOfRecords(workspace.store.get(), imported) == imported.records) {
      std::string note;
      nlohmann::json::to_cbor(imported, note);
      folder_.Note(name_, note);
    }
    return imported;
  }

  // Returns the library's name.
  std::string Build(const Workspace& workspace, const Words& weights) {
    const std::vector<ChosenSchedule> schedules = workspace.Schedules();
    ReportMisses(options_.model.path, workspace, schedules);
    Words parts = {name_, DigestOf(weights)};
    for (const ChosenSchedule& chosen : schedules) parts.push_back(ToString(chosen.schedule));
    std::string library = DigestOf(parts);
    held_ = folder_.Hold(library);
    work_ = held_ ? "imported" : "compiled";
    if (held_) return library;
    const Path file = workshop_.path() / "model.so";
    WriteLibrary(workspace.model, target_, schedules, {.path = file});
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
};

Report BuildIntoCache(const CacheOptions& options) {
  const Folder folder;
  return CachedBuild(options, folder).Run();
}

}  // namespace

Action CacheCommand(Flags& flags) { return WithOptions(flags, BuildIntoCache); }

}  // namespace tunesmith
