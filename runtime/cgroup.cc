#include "runtime/cgroup.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <cstdio>
#include <cstring>

namespace tunesmith::runtime {
namespace {

constexpr int64_t kNoLimit = INT64_MAX;

// Reads a small file as a C string, which is empty on failure.
template <size_t kSize>
void ReadText(const char* folder, const char* name, char (&text)[kSize]) {
  char path[PATH_MAX + 32];
  snprintf(path, sizeof(path), "%s/%s", folder, name);
  const int file = open(path, O_RDONLY | O_CLOEXEC);
  text[file < 0 ? 0 : std::max<ssize_t>(read(file, text, kSize - 1), 0)] = '\0';
  if (file >= 0) close(file);
}

// One of the numbers in a file. "max", "-1" and a missing file give zero.
int64_t ReadNumber(const char* folder, const char* name, int position = 0) {
  char text[64];
  ReadText(folder, name, text);
  int64_t number = 0;
  for (const char* next = text; *next != '\0' && *next != '-'; ++next) {
    position -= *next == ' ';
    if (position == 0 && *next >= '0' && *next <= '9') number = number * 10 + (*next - '0');
  }
  return number;
}

// The PATH of the line "ID:CONTROLLER,...:PATH" that lists `controller`. Version 2 lists "".
const char* FindGroup(char* lines, const char* controller) {
  for (char* line = nullptr; (line = strsep(&lines, "\n")) != nullptr;) {
    strsep(&line, ":");
    char* listed = strsep(&line, ":");
    while (line != nullptr && listed != nullptr) {
      if (strcmp(strsep(&listed, ","), controller) == 0) return line;
    }
  }
  return "";
}

// The least that `limit_of` gives for a folder, from this process's group up to the root.
int64_t Tightest(const char* controller, int64_t (*limit_of)(const char* folder)) {
  char lines[PATH_MAX];
  ReadText("/proc/self", "cgroup", lines);
  char folder[PATH_MAX];
  const size_t root = snprintf(folder, sizeof(folder), "/sys/fs/cgroup/%s", controller);
  // A container may have only its own part of the tree mounted, and be told the whole path.
  for (const char* group = FindGroup(lines, controller);; group += 1 + strcspn(group + 1, "/")) {
    snprintf(folder + root, sizeof(folder) - root, "%s", group);
    if (*group == '\0' || access(folder, F_OK) == 0) break;
  }
  int64_t least = kNoLimit;
  for (; strlen(folder) >= root; *strrchr(folder, '/') = '\0') {
    if (const int64_t limit = limit_of(folder); limit > 0) least = std::min(least, limit);
  }
  return least;
}

int64_t CoresIn(int64_t quota, int64_t period) {
  return period > 0 ? (quota + period - 1) / period : 0;
}

}  // namespace

int64_t CgroupCores() {
  const auto in_version_1 = [](const char* folder) {
    return CoresIn(ReadNumber(folder, "cpu.cfs_quota_us"), ReadNumber(folder, "cpu.cfs_period_us"));
  };
  const auto in_version_2 = [](const char* folder) {
    return CoresIn(ReadNumber(folder, "cpu.max"), ReadNumber(folder, "cpu.max", 1));
  };
  return std::min(Tightest("cpu", in_version_1), Tightest("", in_version_2));
}

int64_t CgroupMemoryBytes() {
  return std::min(
      Tightest("memory", [](const char* at) { return ReadNumber(at, "memory.limit_in_bytes"); }),
      Tightest("", [](const char* at) { return ReadNumber(at, "memory.max"); }));
}

}  // namespace tunesmith::runtime
