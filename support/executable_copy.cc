#include "support/executable_copy.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "support/error.h"
#include "support/text.h"

namespace tunesmith {

Descriptor FileInMemory(std::string_view bytes, std::string_view failure) {
  Descriptor file(memfd_create("model", MFD_CLOEXEC));
  do {
    const ssize_t written = file.get() < 0 ? -1 : write(file.get(), bytes.data(), bytes.size());
    if (written < 0) Fail(Status::kUnavailable, "{}: {}", failure, SystemError());
    bytes.remove_prefix(written);
  } while (!bytes.empty());
  return file;
}

std::optional<Descriptor> ExecutableCopy(const Path& path) {
  struct statvfs mount{};
  if (statvfs(path.c_str(), &mount) != 0 || (mount.f_flag & ST_NOEXEC) == 0) return std::nullopt;
  return FileInMemory(MappedFile(path).bytes(),
                      Quoted(path.string()) +
                          " is in a folder that is mounted noexec, and cannot be copied to memory");
}

Descriptor OpenForLoading(const Path& path) {
  if (std::optional<Descriptor> copy = ExecutableCopy(path)) return std::move(*copy);
  Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (file.get() < 0) Refuse("cannot read {}: {}", Quoted(path.string()), SystemError());
  return file;
}

Path PathOf(const Descriptor& file) { return fmt::format("/proc/self/fd/{}", file.get()); }

}  // namespace tunesmith
