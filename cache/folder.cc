#include "cache/folder.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <ctime>
#include <thread>
#include <tuple>
#include <vector>

#include "cache/digest.h"
#include "support/error.h"
#include "support/executable_copy.h"
#include "support/interrupt.h"
#include "support/subprocess.h"
#include "support/text.h"

namespace tunesmith::cache {
namespace {

constexpr int64_t kDefaultBytes = int64_t{10} << 30;

// A file's time of modification is that of its last use, to within this.
constexpr int kSecondsBetweenUses = 60;

std::string_view ExtensionOf(Kind kind) {
  constexpr std::string_view kExtensions[] = {".so", ".note", ".work", ".lock"};
  return kExtensions[static_cast<int>(kind)];
}

// The user may have named a folder that holds other files too.
bool Is(Kind kind, const Path& file) {
  return file.extension() == ExtensionOf(kind) &&
         file.filename().string().find_first_not_of("0123456789abcdef") == Digest::kDigits;
}

// A process that is killed as it writes a note leaves a PendingFile.
bool IsEvictable(const Path& file) {
  return Is(Kind::kLibrary, file) || Is(Kind::kNote, file) ||
         (file.stem().string().starts_with(".tune-") && file.extension() == ".tmp");
}

int64_t MostBytes() {
  const std::optional<std::string> text = Environment("TUNE_CACHE_SIZE");
  if (!text) return kDefaultBytes;
  const size_t unit = std::string_view("KMGT").find(text->back());
  const std::optional<int64_t> count = ParseInteger(text->substr(0, text->size() - 1));
  if (unit == std::string::npos || !count || *count < 0 || *count > INT64_MAX >> 10 * (unit + 1))
    Fail(Status::kUsage, "$TUNE_CACHE_SIZE needs a size such as 500M or 10G, not {}",
         Quoted(*text));
  return *count << 10 * (unit + 1);
}

std::vector<Path> Places() {
  if (const auto named = Environment("TUNE_CACHE")) return {*named};
  std::vector<Path> places;
  if (const auto caches = Environment("XDG_CACHE_HOME"); caches && caches->starts_with('/')) {
    places.push_back(Path(*caches) / "tunesmith/libraries");
  } else if (const auto home = Environment("HOME")) {
    places.push_back(Path(*home) / ".cache/tunesmith/libraries");
  }
  places.push_back(Path(Environment("TMPDIR").value_or("/tmp")) /
                   fmt::format("tunesmith-{}", geteuid()));
  return places;
}

// Sets errno if it fails.
bool MakeWritable(const Path& folder) {
  if (!Exists(folder) && folder.has_relative_path() && !Exists(folder.parent_path()))
    MakeWritable(folder.parent_path());
  return (mkdir(folder.c_str(), S_IRWXU) == 0 || errno == EEXIST) &&
         eaccess((folder / ".").c_str(), R_OK | W_OK | X_OK) == 0;
}

Path ChoosePlace() {
  std::string causes;
  for (const Path& place : Places()) {
    const Path path = absolute(place);
    struct stat status{};
    const bool writable = MakeWritable(path) && stat(path.c_str(), &status) == 0;
    if (writable && status.st_uid == geteuid()) {
      if ((status.st_mode & (S_IWGRP | S_IWOTH)) == 0) return path;
      Refuse(
          "other users can write the cache {}, whose files are run\n  empty it, and run: chmod "
          "go-w {}",
          Quoted(path.string()), ShellWord(path.string()));
    }
    causes += fmt::format("\n  {}: {}", Printable(path.string()),
                          writable ? "It belongs to another user" : SystemError());
  }
  Refuse("there is no folder for the cache:{}\n  set TUNE_CACHE to a folder of your own", causes);
}

// A lock on a file that has been removed keeps nobody out. Files are removed only under their lock.
bool Lock(const Descriptor& file, int how) {
  while (flock(file.get(), how) != 0) {
    if (errno == EWOULDBLOCK) return false;
    if (errno != EINTR)
      Refuse("cannot lock a file of the cache: {}\n  set TUNE_CACHE to a local folder",
             SystemError());
  }
  struct stat status{};
  return fstat(file.get(), &status) == 0 && status.st_nlink > 0;
}

// Nothing if another has it. NFS gives such a lock only to a writer.
std::optional<Descriptor> TryToTake(const Path& path, int flags = 0) {
  Descriptor file(open(path.c_str(), O_RDWR | O_CLOEXEC | flags, S_IRUSR | S_IWUSR));
  if (file.get() < 0 && (flags & O_CREAT) != 0)
    Refuse("cannot write {}: {}", Quoted(path.string()), SystemError());
  if (file.get() < 0 || !Lock(file, LOCK_EX | LOCK_NB)) return std::nullopt;
  return file;
}

Path LockOf(Path work) { return work.replace_extension(ExtensionOf(Kind::kLock)); }

void RemoveWorkshop(const Path& work) {
  std::error_code ignored;
  remove_all(work, ignored);
  remove(LockOf(work), ignored);
}

}  // namespace

Folder::Folder() : path_(ChoosePlace()), most_bytes_(MostBytes()) {}

Path Folder::PathTo(const std::string& name, Kind kind) const {
  return path_ / fmt::format("{}{}", name, ExtensionOf(kind));
}

// Whoever can write a folder above this one can put another in its place, but with none of the
// user's files.
std::optional<Descriptor> Folder::Open(const Path& path) const {
  Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK));
  struct stat status{};
  if (fstat(file.get(), &status) != 0) return std::nullopt;
  if (status.st_uid != geteuid()) {
    Refuse("{} belongs to another user\n  remove the cache {}", Quoted(path.string()),
           Quoted(path_.string()));
  }
  if (std::time(nullptr) - status.st_mtim.tv_sec > kSecondsBetweenUses)
    futimens(file.get(), nullptr);
  return file;
}

std::optional<std::string> Folder::Read(const std::string& name, Kind kind) const {
  const std::optional<Descriptor> file = Open(PathTo(name, kind));
  if (!file) return std::nullopt;
  return std::string(MappedFile(PathOf(*file)).bytes());
}

void Folder::Write(const std::string& name, Kind kind, std::string_view text) const {
  PendingFile file(PathTo(name, kind));
  chmod(file.temporary_path().c_str(), S_IRUSR | S_IWUSR);
  file.Append(text);
  file.Commit();
}

void Folder::Note(const std::string& name, std::string_view text) const try {
  Write(name, Kind::kNote, text);
} catch (const UserError&) {  // NOLINT(bugprone-empty-catch): the work is then done again.
}

std::optional<Descriptor> Folder::Hold(const std::string& name) const {
  std::optional<Descriptor> file = Open(PathTo(name, Kind::kLibrary));
  return file && Lock(*file, LOCK_SH) ? std::move(file) : std::nullopt;
}

// It reaches the disk before its name does, so that not even a power cut leaves half a library.
Descriptor Folder::Adopt(const Path& file, const std::string& name) const {
  const Path library = PathTo(name, Kind::kLibrary);
  Descriptor held(open(file.c_str(), O_RDONLY | O_CLOEXEC));
  if (fchmod(held.get(), S_IRWXU) != 0 || fsync(held.get()) != 0 || !Lock(held, LOCK_SH) ||
      rename(file.c_str(), library.c_str()) != 0)
    Refuse("cannot write {}: {}", Quoted(library.string()), SystemError());
  return held;
}

void Folder::Trim() const {
  std::vector<std::tuple<time_t, Path, int64_t>> files;
  int64_t total = 0;
  for (const Path& file : std::filesystem::directory_iterator(path_)) {
    struct stat status{};
    if (Is(Kind::kLock, file)) {
      if (const auto lock = TryToTake(file)) RemoveWorkshop(PathTo(file.stem(), Kind::kWork));
    } else if (IsEvictable(file) && lstat(file.c_str(), &status) == 0) {
      const int64_t bytes = status.st_blocks * S_BLKSIZE;
      files.emplace_back(status.st_mtim.tv_sec, file, bytes);
      total += bytes;
    }
  }
  std::ranges::sort(files);
  for (const auto& [used, file, bytes] : files) {
    if (total <= most_bytes_) break;
    if (const auto lock = TryToTake(file); lock && unlink(file.c_str()) == 0) total -= bytes;
  }
}

Workshop::Workshop(const Folder& folder, const std::string& name)
    : path_(folder.PathTo(name, Kind::kWork)) {
  std::optional<Descriptor> lock;
  while (!(lock = TryToTake(LockOf(path_), O_CREAT))) {
    ThrowIfInterrupted();
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  lock_ = std::move(*lock);
  remove_all(path_);
  create_directory(path_);
  permissions(path_, std::filesystem::perms::owner_all);
}

Workshop::~Workshop() { RemoveWorkshop(path_); }

}  // namespace tunesmith::cache
