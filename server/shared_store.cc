#include "server/shared_store.h"

#include <algorithm>
#include <iterator>

namespace tunesmith {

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
      store_.Add(batch->trials);
    } catch (...) {
      batch->failure = std::current_exception();
    }
  }
  if (batch->failure) std::rethrow_exception(batch->failure);
}

}  // namespace tunesmith
