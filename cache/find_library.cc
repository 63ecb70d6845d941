#include "cache/find_library.h"

#include <dlfcn.h>
#include <sys/stat.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "cache/digest.h"
#include "cache/file_digest.h"
#include "cache/folder.h"
#include "cache/program.h"
#include "runtime/hardware.h"
#include "support/error.h"
#include "support/executable_copy.h"
#include "support/processor.h"
#include "support/subprocess.h"
#include "support/text.h"

namespace tunesmith::cache {
namespace {

using Json = nlohmann::json;
using Words = std::vector<std::string>;

constexpr std::string_view kSeparator("\0", 1);  // Of flags.

std::string DigestOfBytes(std::string_view bytes) {
  Digest digest;
  digest.Add(bytes);
  return digest.Finish();
}

// A request, as a command of `tune`.
class Question {
 public:
  Question(std::string command, const Request& request, const Folder& folder)
      : command_(std::move(command)),
        request_(request),
        folder_(folder),
        program_(request.program.empty() ? DefaultProgram() : request.program),
        model_(request.model.empty() ? DigestOfBytes(request.bytes)
                                     : DigestOfFile(request.model, folder)) {}

  const std::string& model_digest() const { return model_; }
  std::string NameOfFlags() const { return DigestOf({"flags", model_, DigestOf(request_.flags)}); }

  // Of its note, if the answer also depends on `rest`.
  std::string Name(const Words& flags, const Words& rest = {}) const {
    return DigestOf({DigestOfFile(program_, folder_), command_, request_.model, model_,
                     DigestOf(flags), DigestOf(rest)});
  }

  std::string Ask(const std::string& name, const Words& flags) const {
    // With a folder before it, no model's name can be taken for a flag.
    if (!request_.model.empty()) return Run("." / request_.model, flags);
    const Workshop workshop(folder_, name);
    for (const auto& [file, bytes] : request_.files) WriteFile(workshop.path() / file, bytes);
    const Path model = workshop.path() / kGivenBytes;
    WriteFile(model, request_.bytes);
    try {
      return Run(model, flags);
    } catch (const UserError& error) {
      std::string message = error.what();
      const std::string place = workshop.path() / "";
      for (size_t at = 0; (at = message.find(place, at)) != std::string::npos;)
        message.erase(at, place.size());
      throw UserError(error.status(), message);
    }
  }

 private:
  static constexpr char kGivenBytes[] = "<the model's bytes>";

  std::string Run(const Path& model, Words words) const {
    words.insert(words.begin(), {program_, command_, model});
    return RunForJson(words);
  }

  std::string command_;
  const Request& request_;
  const Folder& folder_;
  Path program_;
  std::string model_;
};

// All that `tune` takes from this machine and this process. Machines may share a home. The current
// folder only decides which files are meant, and those are known by their content.
std::string DigestOfSurroundings() {
  Words parts = {std::to_string(runtime::UsableCores()), Environment("TUNE_DB").value_or(""),
                 Environment("TUNE_SERVER").value_or("")};
  for (const Isa isa : {Isa::kNeon, Isa::kAvx512, Isa::kAvx2, Isa::kSse4}) {
    if (runtime::MissingFeature(isa) != nullptr) continue;
    parts.emplace_back(HostProcessor(isa, runtime::HostFeatures(isa)));
    break;
  }
  return DigestOf(parts);
}

// The weights of a model that came as bytes are in the name of the note.
Json FilesOf(const Json& answer, const Request& request) {
  Json files = answer.at("database_files");
  if (!request.model.empty()) files.update(answer.at("weight_files"));
  return files;
}

bool AreUnchanged(const std::map<std::string, std::string>& digests, const Folder& folder) {
  return std::ranges::all_of(digests, [&](const auto& file) {
    // JSON cannot hold a name that is not UTF-8, and has this character in its place.
    return file.first.find("\uFFFD") == std::string::npos &&
           DigestOfFile(file.first, folder) == file.second;
  });
}

std::optional<Library> Hold(const Json& answer, const std::string& text, const Folder& folder) {
  const std::string name = Path(answer.at("library").get<std::string>()).stem();
  if (name.empty()) return Library{"", text, "", Descriptor()};
  std::optional<Descriptor> file = folder.Hold(name);
  if (!file) return std::nullopt;
  return Library{folder.PathTo(name, Kind::kLibrary), text, answer.at("warning"), std::move(*file)};
}

Library FindWith(const Words& flags, const Question& question, const Request& request,
                 const Folder& folder) {
  Words rest = {DigestOfSurroundings()};
  for (const auto& [file, bytes] : request.files)
    rest.insert(rest.end(), {file, DigestOfBytes(bytes)});
  const std::string name = question.Name(flags, rest);

  const std::string noted = folder.Read(name, Kind::kNote).value_or("");
  const Json known = Json::parse(noted, nullptr, false);
  if (known.is_object() && AreUnchanged(FilesOf(known, request), folder)) {
    if (std::optional<Library> library = Hold(known, noted, folder)) return std::move(*library);
  }
  // In the moment after `tune` has ended, another process may evict the library.
  constexpr int kAttempts = 8;
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    const std::string text = question.Ask(name, flags);
    const Json answer = Json::parse(text);
    if (answer.at("files_tell_all") && answer.at("model_digest") == question.model_digest())
      folder.Note(name, text);
    if (std::optional<Library> library = Hold(answer, text, folder)) return std::move(*library);
  }
  Refuse("the model's library leaves the cache as soon as it is made\n  raise TUNE_CACHE_SIZE");
}

// Given a name that it knows, the loader returns what it loaded then, and descriptors' numbers are
// used again. So the file's identity goes into the name, as steps that lead nowhere.
std::string NameForLoader(const Descriptor& file) {
  struct stat status{};
  fstat(file.get(), &status);
  std::string name = "/";
  for (const char bit : fmt::format("{:b}{:064b}", status.st_dev, status.st_ino))
    name += bit == '1' ? "./" : "/";
  // Not "self", which to a debugger is the debugger.
  return fmt::format("{}proc/{}/fd/{}", name, std::filesystem::read_symlink("/proc/self").string(),
                     file.get());
}

}  // namespace

void* Library::Load() const {
  const std::optional<Descriptor> copy = ExecutableCopy(PathOf(hold));
  void* handle = dlopen(NameForLoader(copy ? *copy : hold).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) {
    const std::string_view error = dlerror();
    Refuse("cannot load {}{}\n  if it is damaged, remove it", Quoted(path.string()),
           Printable(error.substr(std::min(error.find(':'), error.size()))));
  }
  return handle;
}

Library FindLibrary(const Request& request) {
  const Folder folder;
  const Question question("cache", request, folder);
  if (const auto redirection = folder.Read(question.NameOfFlags(), Kind::kNote)) {
    try {
      return FindWith(Split(*redirection, kSeparator), question, request, folder);
    } catch (const UserError& error) {
      // The user never gave those flags, and may not need them.
      if (error.status() != Status::kRefused && error.status() != Status::kUsage) throw;
    }
  }
  return FindWith(request.flags, question, request, folder);
}

std::string FindAnswer(const std::string& command, const Request& request) {
  const Folder folder;
  const Question question(command, request, folder);
  const std::string name = question.Name(request.flags);
  std::string text = folder.Read(name, Kind::kNote).value_or("");
  // A power cut may leave a note incomplete.
  if (Json::accept(text)) return text;
  text = question.Ask(name, request.flags);
  folder.Note(name, text);
  folder.Trim();
  return text;
}

Library Redirect(const Request& request, const Words& flags) {
  const Folder folder;
  const Question question("cache", request, folder);
  Library library = FindWith(flags, question, request, folder);
  folder.Write(question.NameOfFlags(), Kind::kNote, Join(flags, kSeparator));
  return library;
}

}  // namespace tunesmith::cache
