#pragma once

#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <string>

#include "support/files.h"

namespace tunesmith {

// The large parts of jobs, by the SHA-256 of their content. The files are under $TMPDIR but have no
// names, so not even `kill -9` leaves one behind. Any thread may call it.
class FileCache {
 public:
  struct File {
    std::string sha256;
    int64_t size = 0;
    Descriptor descriptor;

    // Good in this process and its children, for as long as the file is held.
    Path path() const;
    std::string Read(int64_t offset, size_t bytes) const;
  };

  explicit FileCache(int64_t capacity = int64_t{16} << 30) : capacity_(capacity) {}

  // Null if it is not here. A file stays while it is held, and after that until room is needed.
  std::shared_ptr<const File> Find(const std::string& sha256);

  // Calls `next_chunk` until it has `size` bytes. Throws an RpcError if there is no room for them,
  // or if they have another hash.
  std::shared_ptr<const File> Receive(const std::string& sha256, int64_t size,
                                      const std::function<std::string()>& next_chunk);

  int64_t bytes() const;

 private:
  struct Entry {
    std::shared_ptr<const File> file;
    bool complete = false;
  };

  std::shared_ptr<const File> Reserve(const std::string& sha256, int64_t size);
  bool EvictOne();

  const int64_t capacity_;
  mutable std::mutex mutex_;
  std::list<Entry> entries_;  // The least recently used first.
  int64_t bytes_ = 0;
};

}  // namespace tunesmith
