#pragma once

#include <exception>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <type_traits>
#include <vector>

#include "tunedb/sqlite_store.h"

namespace tunesmith {

// One database for many threads. It is whatever file has the path at the time of a call: after a
// restore from a backup, say, the new one. While there is none, calls are refused.
class SharedStore {
 public:
  explicit SharedStore(Path path);

  // Calls `use` with the store, which is the caller's alone meanwhile.
  template <typename Use>
  auto With(Use use) {
    const std::scoped_lock lock(store_mutex_);
    if constexpr (std::is_void_v<decltype(use(*store_))>) {
      Visit(use);
    } else {
      decltype(use(*store_)) result;
      Visit([&](SqliteStore& store) { result = use(store); });
      return result;
    }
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

  // Which file a path leads to, and the time of its last change.
  struct Stamp {
    std::pair<uint64_t, uint64_t> file;
    int64_t changed_at = 0;
    int64_t bytes = 0;

    bool operator==(const Stamp&) const = default;
  };

  // These need `store_mutex_`.
  void Visit(const std::function<void(SqliteStore&)>& use);
  void FollowThePath();
  Stamp CurrentStamp() const;

  Path path_;
  std::mutex store_mutex_;
  std::optional<SqliteStore> store_;
  Stamp stamp_;          // As the latest call left it.
  std::string refusal_;  // The latest that was logged.
  std::mutex batch_mutex_;
  std::shared_ptr<Batch> open_batch_ = std::make_shared<Batch>();
};

}  // namespace tunesmith
