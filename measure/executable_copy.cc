#include "measure/executable_copy.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "support/error.h"
#include "support/text.h"

namespace tunesmith {

std::optional<Descriptor> ExecutableCopy(const Path& path) {
  struct statvfs mount{};
  if (statvfs(path.c_str(), &mount) != 0 || (mount.f_flag & ST_NOEXEC) == 0) return std::nullopt;
  const MappedFile file(path);
  Descriptor copy(memfd_create("model", MFD_CLOEXEC));
  for (std::string_view rest = file.bytes(); !rest.empty();) {
    const ssize_t written = copy.get() < 0 ? -1 : write(copy.get(), rest.data(), rest.size());
    if (written < 0) {
      Fail(Status::kUnavailable,
           "{} is in a folder that is mounted noexec, and cannot be copied to memory: {}",
           Quoted(path.string()), SystemError());
    }
    rest.remove_prefix(written);
  }
  return copy;
}

Descriptor OpenForLoading(const Path& path) {
  if (std::optional<Descriptor> copy = ExecutableCopy(path)) return std::move(*copy);
  Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (file.get() < 0) Refuse("cannot read {}: {}", Quoted(path.string()), SystemError());
  return file;
}

Path PathOf(const Descriptor& file) { return fmt::format("/proc/self/fd/{}", file.get()); }

}  // namespace tunesmith
