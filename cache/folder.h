#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "support/files.h"

namespace tunesmith::cache {

// What the folder holds. Each file is named by a digest, and by its kind.
enum class Kind : uint8_t {
  kLibrary,
  kNote,  // Saves work that can be done again.
  kWork,  // A folder in which a library is being made.
  kLock,  // Held by whoever may use that.
};

// The user's cache, which any number of processes share.
class Folder {
 public:
  // $TUNE_CACHE, or else the first of the usual places that can be written. Refuses one that others
  // can write, since its files are run.
  Folder();

  Path PathTo(const std::string& name, Kind kind) const;

  std::optional<std::string> Read(const std::string& name, Kind kind) const;
  void Write(const std::string& name, Kind kind, std::string_view text) const;

  // Does nothing if the disk is full.
  void Note(const std::string& name, std::string_view text) const;

  // A library, open for reading. It is not evicted while it stays so.
  std::optional<Descriptor> Hold(const std::string& name) const;

  // Makes a finished file of a Workshop that library, and holds it.
  Descriptor Adopt(const Path& file, const std::string& name) const;

  // Removes what killed processes have left. Then removes what was used longest ago, and is not
  // held, until the rest fits in $TUNE_CACHE_SIZE.
  void Trim() const;

 private:
  std::optional<Descriptor> Open(const Path& path) const;

  Path path_;
  int64_t most_bytes_;
};

// An empty folder in the cache. Only one process at a time has that of a name, and others wait.
class Workshop {
 public:
  Workshop(const Folder& folder, const std::string& name);
  Workshop(const Workshop&) = delete;
  Workshop& operator=(const Workshop&) = delete;
  ~Workshop();

  const Path& path() const { return path_; }

 private:
  Path path_;
  Descriptor lock_;
};

}  // namespace tunesmith::cache
