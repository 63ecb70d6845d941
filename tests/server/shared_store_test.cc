#include "server/shared_store.h"

#include <algorithm>
#include <thread>

#include "tests/tunedb/fixture.h"

namespace tunesmith {
namespace {

TEST(SharedStoreTest, EachThreadFindsItsTrialOnceAddHasReturned) {
  const TemporaryFolder folder;
  SharedStore shared(folder.path() / "tune.db");
  const auto stored = [&] {
    return shared.With([](Store& store) { return store.Trials(MatMulKey(8)); });
  };
  std::vector<std::jthread> threads;
  while (threads.size() < 8) {
    threads.emplace_back([&] {
      for (int choice = 0; choice < 10; ++choice) {
        const Trial trial = MakeTrial(choice, 1);
        shared.Add({trial});
        EXPECT_EQ(std::ranges::count(stored(), trial.id, &Trial::id), 1);
      }
    });
  }
  threads.clear();
  EXPECT_EQ(stored().size(), 80);
}

}  // namespace
}  // namespace tunesmith
