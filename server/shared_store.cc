#include "server/shared_store.h"

#include <sys/stat.h>

#include <algorithm>
#include <iterator>

#include "proto/protocol.h"
#include "server/log.h"
#include "support/text.h"

namespace tunesmith {

SharedStore::SharedStore(Path path)
    : path_(std::move(path)), store_(std::in_place, path_, SqliteStore::Mode::kWrite) {
  store_->ExpectFitToWrite();
  stamp_ = CurrentStamp();
}

void SharedStore::Add(std::vector<Trial> trials) {
  std::shared_ptr<Batch> batch;
  {
    const std::scoped_lock lock(batch_mutex_);
    batch = open_batch_;
    std::ranges::move(trials, std::back_inserter(batch->trials));
  }

  // Whichever of a batch's members gets the store first commits for all.
  const std::scoped_lock turn(store_mutex_);
  if (!std::exchange(batch->done, true)) {
    {
      const std::scoped_lock lock(batch_mutex_);
      open_batch_ = std::make_shared<Batch>();
    }
    try {
      Visit([&](Store& store) { store.Add(batch->trials); });
    } catch (...) {
      batch->failure = std::current_exception();
    }
  }
  if (batch->failure) std::rethrow_exception(batch->failure);
}

void SharedStore::Visit(const std::function<void(SqliteStore&)>& use) try {
  FollowThePath();
  use(*store_);
  // If the file has been replaced meanwhile, the next call has to notice.
  if (const Stamp now = CurrentStamp(); now.file == stamp_.file) stamp_ = now;
  refusal_.clear();
} catch (const UserError& error) {
  // The client repeats such a call, to the server that comes after this one.
  if (error.status() == Status::kInterrupted) Reject(Code::kUnavailable, "the server is stopping");
  if (std::exchange(refusal_, error.what()) != error.what())
    Log(refusal_.substr(0, refusal_.find('\n')));
  throw;
}

// Another's change may be a merge, but also a copy over the file, which SQLite need not notice and
// which renumbers the keys. So nothing that was read before it is kept.
void SharedStore::FollowThePath() {
  const Stamp now = CurrentStamp();
  if (store_ && now == stamp_) return;
  // To make tables now would hide the loss, or spoil a copy that has just begun.
  if (now.bytes == 0) {
    Refuse(
        "database {} has been deleted or emptied\n  put it back, or restart the server to begin "
        "a new one",
        Quoted(path_.string()));
  }
  // A closed file's number can go to the next one, so after a refusal any file counts as new.
  const bool is_new = !store_ || now.file != stamp_.file;
  store_.reset();
  SqliteStore opened(path_, SqliteStore::Mode::kWrite);
  if (is_new) {
    opened.ExpectFitToWrite();
    Log(fmt::format("database {} has been replaced: serving the new file", Quoted(path_.string())));
  }
  store_.emplace(std::move(opened));
  stamp_ = now;
}

// All zeros if there is no file.
SharedStore::Stamp SharedStore::CurrentStamp() const {
  constexpr int64_t kNanoseconds = 1'000'000'000;
  struct stat status{};
  if (stat(path_.c_str(), &status) != 0) return {};
  return {{status.st_dev, status.st_ino},
          status.st_ctim.tv_sec * kNanoseconds + status.st_ctim.tv_nsec,
          status.st_size};
}

}  // namespace tunesmith
