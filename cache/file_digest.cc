#include "cache/file_digest.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <ctime>

#include "cache/digest.h"
#include "support/error.h"

namespace tunesmith::cache {
namespace {

// Longer than a tick of any file system's clock.
constexpr int kSecondsToSettle = 3;

// No program can set the time of change, as it can that of modification.
std::string StampOf(const struct stat& status) {
  return fmt::format("{} {}.{} {}.{} ", status.st_size, status.st_mtim.tv_sec,
                     status.st_mtim.tv_nsec, status.st_ctim.tv_sec, status.st_ctim.tv_nsec);
}

// Whether any write from now on will change the stamp. One in the same tick as the last would not.
// Nor would one through a mapping, to a page that is still dirty, as those of a tmpfs always are.
bool StampWillTell(const Descriptor& file, const struct stat& status) {
  struct statfs system{};
  if (std::time(nullptr) - status.st_ctim.tv_sec <= kSecondsToSettle ||
      fstatfs(file.get(), &system) != 0 || system.f_type == TMPFS_MAGIC)
    return false;
  return fdatasync(file.get()) == 0 || errno == EINVAL || errno == EROFS;
}

// Not through a mapping, which would crash the process if the file were cut short meanwhile.
std::string ReadAndDigest(const Descriptor& file) {
  Digest digest;
  std::string chunk(1 << 16, '\0');
  while (const ssize_t size = read(file.get(), chunk.data(), chunk.size())) {
    if (size < 0) return "";
    digest.Add({chunk.data(), static_cast<size_t>(size)});
  }
  return digest.Finish();
}

}  // namespace

std::string DigestOfFile(const Path& path, const Folder& folder) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status{};
  if (fstat(file.get(), &status) != 0 || !S_ISREG(status.st_mode)) return "";
  const std::string name = DigestOf({fmt::format("file {} {}", status.st_dev, status.st_ino)});
  const std::string stamp = StampOf(status);
  const std::string note = folder.Read(name, Kind::kNote).value_or("");
  if (note.starts_with(stamp) && note.size() == stamp.size() + Digest::kDigits)
    return note.substr(stamp.size());

  const bool lasts = StampWillTell(file, status);
  std::string digest = ReadAndDigest(file);
  if (lasts && !digest.empty()) folder.Note(name, stamp + digest);
  return digest;
}

}  // namespace tunesmith::cache
