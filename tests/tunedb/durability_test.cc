#include <fcntl.h>
#include <gmock/gmock.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <csignal>
#include <deque>
#include <random>
#include <set>

#include "support/error.h"
#include "tests/tunedb/fixture.h"

namespace tunesmith {
namespace {

constexpr int kBatch = 3;

// A process that adds batches of trials, and tells the id of each batch once Add has returned.
class Writer {
 public:
  Writer(const Path& path, int batches, rlim_t file_bytes = RLIM_INFINITY) {
    int ends[2];
    Check(pipe2(ends, O_CLOEXEC) == 0, "no pipe");
    acknowledgements_ = Descriptor(ends[0]);
    const Descriptor output(ends[1]);
    pid_ = fork();
    if (pid_ != 0) return;
    std::signal(SIGXFSZ, SIG_IGN);
    const rlimit limit{file_bytes, file_bytes};
    if (file_bytes != RLIM_INFINITY) setrlimit(RLIMIT_FSIZE, &limit);
    _exit(static_cast<int>(Write(path, batches, output.get())));
  }

  // False once the process has ended, and has no more to tell.
  bool AwaitBatch(std::set<std::string>& ids) const {
    std::string id = NewId();
    if (read(acknowledgements_.get(), id.data(), id.size()) != id.size()) return false;
    ids.insert(id);
    return true;
  }

  // Returns the wait status.
  int Finish(std::set<std::string>& ids) const {
    while (AwaitBatch(ids)) {
    }
    int status = 0;
    waitpid(pid_, &status, 0);
    return status;
  }

  void Kill() const { kill(pid_, SIGKILL); }

 private:
  static Status Write(const Path& path, int batches, int output) try {
    SqliteStore store(path, Mode::kWrite);
    for (int batch = 0; batch < batches; ++batch) {
      std::vector<Trial> trials;
      while (trials.size() < kBatch) trials.push_back(MakeTrial(batch, 1));
      store.Add(trials);
      if (write(output, trials[0].id.data(), trials[0].id.size()) < 0) return Status::kInternal;
    }
    return Status::kOk;
  } catch (const UserError& error) {
    return error.status();
  }

  Descriptor acknowledgements_;
  pid_t pid_;
};

class DurabilityTest : public testing::Test {
 protected:
  // Returns how many batches the file holds.
  size_t ExpectNothingLost() const {
    SqliteStore store(path, Mode::kRead);
    EXPECT_NO_THROW(store.ExpectSound());
    std::set<std::string> stored;
    for (const Trial& trial : store.Trials(MatMulKey(8))) stored.insert(trial.id);
    EXPECT_TRUE(std::ranges::includes(stored, acknowledged));
    EXPECT_EQ(stored.size() % kBatch, 0) << "part of a batch was stored";
    return stored.size() / kBatch;
  }

  TemporaryFolder folder;
  Path path = folder.path() / "tune.db";
  std::set<std::string> acknowledged;
};

TEST_F(DurabilityTest, ACommitAlsoSyncsTheFolderThatLostTheJournal) {
  constexpr int kExtra = 3;
  EXPECT_EQ(Sqlite(path, true).QueryInteger("PRAGMA synchronous"), kExtra);
}

TEST_F(DurabilityTest, AFileThatIsCutShortOrDeletedWhileInUseTakesNoMoreTrials) {
  SqliteStore store(path, Mode::kWrite);
  const auto add = [&] { store.Add({MakeTrial(1, 1)}); };
  const uintmax_t bytes = file_size(path);
  resize_file(path, bytes - 1000);
  EXPECT_THAT(add, testing::ThrowsMessage<UserError>(testing::HasSubstr("cut short")));
  resize_file(path, bytes);
  remove(path);
  EXPECT_THAT(add, testing::ThrowsMessage<UserError>(testing::HasSubstr("deleted or replaced")));
}

TEST_F(DurabilityTest, EightWritersThatAlsoMakeTheFileLoseNothing) {
  std::deque<Writer> writers;
  while (writers.size() < 8) writers.emplace_back(path, 20);
  for (const Writer& writer : writers) EXPECT_EQ(writer.Finish(acknowledged), 0);
  EXPECT_EQ(ExpectNothingLost(), 8 * 20);
}

TEST_F(DurabilityTest, WritersThatAreKilledAtAnyMomentLoseNothing) {
  std::mt19937 random(1);
  for (int round = 0; round < 60; ++round) {
    // Every other round starts afresh, and may end while the tables are being made.
    const bool afresh = round % 2 == 0;
    if (afresh) {
      path = folder.path() / fmt::format("{}.db", round);
      acknowledged.clear();
    }
    const Writer writer(path, INT_MAX);
    if (!afresh) {
      ASSERT_TRUE(writer.AwaitBatch(acknowledged));
    }
    usleep(random() % 8000);
    writer.Kill();
    EXPECT_EQ(WTERMSIG(writer.Finish(acknowledged)), SIGKILL);
    if (Exists(path)) ExpectNothingLost();
  }
}

TEST_F(DurabilityTest, AFileThatCannotGrowRefusesAndLosesNothing) {
  // The first limits leave no room for the tables, and none is a whole number of pages.
  for (rlim_t bytes = 50; bytes < 120'000; bytes = bytes * 3 / 2) {
    const int status = Writer(path, INT_MAX, bytes).Finish(acknowledged);
    EXPECT_EQ(WEXITSTATUS(status), static_cast<int>(Status::kRefused));
    EXPECT_EQ(ExpectNothingLost(), acknowledged.size());
  }
  ASSERT_FALSE(acknowledged.empty());
  EXPECT_EQ(Writer(path, 1).Finish(acknowledged), 0);
  EXPECT_EQ(ExpectNothingLost(), acknowledged.size());
}

}  // namespace
}  // namespace tunesmith
