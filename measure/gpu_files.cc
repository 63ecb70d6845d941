#include "measure/gpu_files.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <linux/capability.h>
#include <linux/landlock.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>

#include "support/error.h"

namespace tunesmith {
namespace {

// All that Landlock's first version knows. The filter of system calls has the rest.
constexpr uint64_t kEveryAccess = (LANDLOCK_ACCESS_FS_MAKE_SYM << 1) - 1;
constexpr uint64_t kRead = LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_READ_DIR;
constexpr uint64_t kReadAndWrite = kRead | LANDLOCK_ACCESS_FS_WRITE_FILE;

// Of /proc, no other process's part: the worker's environment may hold its token.
// clang-format off
constexpr const char* kReadable[] = {
    "/etc/ld.so.cache", "/dev/random", "/dev/urandom",
    "/proc/cpuinfo", "/proc/devices", "/proc/driver", "/proc/filesystems", "/proc/meminfo",
    "/proc/modules", "/proc/stat", "/proc/sys/vm", "/proc/version",
    "/sys/bus", "/sys/class", "/sys/devices", "/sys/fs/cgroup", "/sys/kernel/mm", "/sys/module",
};
// clang-format on

// The driver names its threads through /proc/self. Under WSL, a GPU is /dev/dxg.
constexpr const char* kWritable[] = {"/proc/self", "/dev/null", "/dev/zero", "/dev/dxg"};

std::vector<Path> EntriesOf(const Path& folder, std::initializer_list<std::string_view> prefixes) {
  std::vector<Path> entries;
  std::error_code missing;
  for (const Path& path : std::filesystem::directory_iterator(folder, missing)) {
    const std::string name = path.filename();
    if (std::ranges::any_of(prefixes, [&](auto prefix) { return name.starts_with(prefix); }))
      entries.push_back(path);
  }
  return entries;
}

// Loads the driver, which starts no thread yet. Later it loads those beside it, such as its
// compiler for PTX. They are listed one by one, as the folder may be any that a user has named.
std::vector<Path> DriverLibraries() {
  void* driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  const link_map* loaded = nullptr;
  if (driver == nullptr || dlinfo(driver, RTLD_DI_LINKMAP, static_cast<void*>(&loaded)) != 0)
    return {};
  return EntriesOf(std::filesystem::absolute(loaded->l_name).parent_path(),
                   {"libcuda", "libnvidia-", "libnvcuda"});
}

// What is missing needs no rule, and what is in memory alone is never denied.
void Allow(const Descriptor& ruleset, const Path& path, uint64_t access) {
  std::error_code missing;
  if (!is_directory(path, missing)) access &= ~LANDLOCK_ACCESS_FS_READ_DIR;
  const Descriptor file(open(path.c_str(), O_PATH | O_CLOEXEC));
  const landlock_path_beneath_attr rule{.allowed_access = access, .parent_fd = file.get()};
  syscall(SYS_landlock_add_rule, ruleset.get(), LANDLOCK_RULE_PATH_BENEATH, &rule, 0);
  // Once nothing has it open, /proc may make an entry anew, and the rule would not cover that.
  static std::vector<Descriptor> held;
  if (path.string().starts_with("/proc/")) held.emplace_back(dup(file.get()));
}

bool DropCapabilities() {
  __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3};
  const __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {};
  return syscall(SYS_capset, &header, none) == 0;
}

}  // namespace

std::optional<std::string> HideAllButGpuFiles(const std::vector<Path>& files) {
  const landlock_ruleset_attr handled{.handled_access_fs = kEveryAccess};
  const Descriptor ruleset(
      static_cast<int>(syscall(SYS_landlock_create_ruleset, &handled, sizeof(handled), 0)));
  if (ruleset.get() < 0) return "Landlock: " + SystemError();
  for (const Path& path : files) Allow(ruleset, path, kRead);
  for (const Path& path : DriverLibraries()) Allow(ruleset, path, kRead);
  for (const char* path : kReadable) Allow(ruleset, path, kRead);
  for (const char* path : kWritable) Allow(ruleset, path, kReadAndWrite);
  for (const Path& path : EntriesOf("/dev", {"nvidia"})) Allow(ruleset, path, kReadAndWrite);
  if (EntriesOf("/proc/self/task", {""}).size() != 1)
    return "Landlock would miss a thread that a library started as it was loaded";
  if (!DropCapabilities()) return "capabilities: " + SystemError();
  if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
      syscall(SYS_landlock_restrict_self, ruleset.get(), 0) != 0)
    return "Landlock: " + SystemError();
  return std::nullopt;
}

}  // namespace tunesmith
