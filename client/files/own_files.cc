#include "client/files/own_files.h"

#include <regex>

#include "client/files/library_prefix.h"
#include "client/files/output_files.h"
#include "compiler/library/interface.h"
#include "compiler/library/library.h"
#include "support/text.h"

namespace tunesmith {
namespace {

// A kind of file that Tunesmith writes. Each is known by its content, so that it may be moved or
// copied, and so that those of earlier releases count.
struct Kind {
  std::string_view description;
  bool (*matches)(std::string_view bytes);
};

bool Holds(std::string_view bytes, std::string_view text) { return bytes.find(text) != bytes.npos; }

bool IsPage(std::string_view bytes) {
  return bytes.starts_with("<!DOCTYPE html>") && Holds(bytes, ": tuning report</title>") &&
         Holds(bytes, "Written by Tunesmith ");
}

bool IsDump(std::string_view bytes) {
  const bool graph =
      (bytes.starts_with("input \"") || bytes.starts_with('v') || bytes.starts_with("output \"")) &&
      Holds(bytes, "output \"") && Holds(bytes, "\" v");
  const bool workload = bytes.starts_with("workload ") && Holds(bytes, "\n$0: ");
  const bool loops = Holds(bytes, " argument\n") && Holds(bytes, "\nkernel with sizes ");
  const bool code = bytes.starts_with("; ModuleID = 'kernel'\n") ||
                    bytes.starts_with("// What every generated kernel starts with.");
  return graph || workload || loops || code;
}

constexpr Kind kLibrary = {"a library that `tune compile` wrote", IsCompiledLibrary};
constexpr Kind kHeader = {"a header as `tune compile` wrote it", IsUneditedHeader};
constexpr Kind kPage = {"a page that `tune report` wrote", IsPage};
constexpr Kind kOutput = {"marked as an output that `tune run` wrote", IsOwnOutput};
constexpr Kind kDump = {"a stage that --dump-ir wrote", IsDump};

// Missing folders are made on the way, after which "missing/../x" is "x".
Path Resolved(const Path& path) { return weakly_canonical(std::filesystem::absolute(path)); }

void ExpectReplaceable(std::string_view flag, const Path& path, const Kind& kind) {
  const Path file = Resolved(path);
  const auto refuse = [&](std::string_view cause) {
    Refuse("{} would overwrite {}, which is {}\n  move it away, or give {} another place", flag,
           Quoted(path.string()), cause, flag);
  };
  if (!Exists(file)) {
    if (is_symlink(file)) refuse("a symbolic link that leads nowhere");
    return;
  }
  if (!is_regular_file(file)) refuse("not a regular file");
  const MappedFile content(file);
  if (!content.bytes().empty() && !kind.matches(content.bytes()))
    refuse(fmt::format("not {}", kind.description));
}

void CheckNamedFile(const Path& path, const Kind& kind, const std::vector<Path>& read) {
  const Path written = Resolved(path);
  for (const Path& input : read) {
    // A database need not have been made yet.
    std::error_code missing;
    if (written == weakly_canonical(absolute(input), missing) ||
        equivalent(written, input, missing))
      Fail(Status::kUsage, "-o would overwrite {}", Quoted(input.string()));
  }
  ExpectReplaceable("-o", path, kind);
}

// Which of the names will be written is known only once the model has been compiled.
void CheckFolder(std::string_view flag, const Path& folder, const char* names, const Kind& kind) {
  const std::regex pattern(names);
  if (!Exists(Resolved(folder))) return;
  std::error_code error;
  for (const Path& path : std::filesystem::directory_iterator(Resolved(folder), error)) {
    if (std::regex_match(path.filename().string(), pattern))
      ExpectReplaceable(flag, folder / path.filename(), kind);
  }
  if (error) Refuse("cannot write to {}: {}", Quoted(folder.string()), error.message());
}

}  // namespace

void ExpectPlaceForLibrary(const Path& library, const std::vector<Path>& read) {
  const Path header = HeaderPath(library);
  if (!library.has_filename() || header == library) {
    Fail(Status::kUsage, "-o {} is no name for a library\n  use one such as out/model.so",
         Quoted(library.string()));
  }
  CheckNamedFile(library, kLibrary, read);
  CheckNamedFile(header, kHeader, read);
}

void ExpectPlaceForPage(const Path& page, const std::vector<Path>& read) {
  CheckNamedFile(page, kPage, read);
}

// Beside inputs, a .npy is an expected output, and a .pb would take its place.
void ExpectPlaceForOutputs(const Path& folder) {
  CheckFolder("--outputs", folder,
              HoldsInputs(Resolved(folder)) ? R"(output_\d+\.(pb|npy))" : R"(output_\d+\.pb)",
              kOutput);
}

void ExpectPlaceForDump(const Path& folder) {
  CheckFolder("--dump-ir", folder,
              R"(graph-\d+-[a-z-]+\.txt|kernel-\d{3,}\.(workload\.txt|loops\.txt|ll|cu))", kDump);
}

}  // namespace tunesmith
