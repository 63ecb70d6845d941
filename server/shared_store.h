#pragma once

#include <exception>
#include <memory>
#include <mutex>
#include <vector>

#include "tunedb/sqlite_store.h"

namespace tunesmith {

// One database for many threads.
class SharedStore {
 public:
  explicit SharedStore(const Path& path) : store_(path, SqliteStore::Mode::kWrite) {}

  // Calls `use` with the store, which is the caller's alone meanwhile.
  template <typename Use>
  auto With(Use use) {
    const std::scoped_lock lock(store_mutex_);
    return use(static_cast<Store&>(store_));
  }

  // Returns once the trials are on disk. All that arrive during one commit share the next, since a
  // disk allows only so many a second.
  void Add(std::vector<Trial> trials);

 private:
  struct Batch {
    std::vector<Trial> trials;
    bool done = false;
    std::exception_ptr failure;
  };

  std::mutex store_mutex_;
  SqliteStore store_;
  std::mutex batch_mutex_;
  std::shared_ptr<Batch> open_batch_ = std::make_shared<Batch>();
};

}  // namespace tunesmith
