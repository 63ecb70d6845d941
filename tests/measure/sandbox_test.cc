#include "measure/sandbox.h"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <functional>
#include <thread>

namespace tunesmith {
namespace {

class SandboxTest : public testing::Test {
 protected:
  SandboxTest() {
    for (const Path& file : {granted, other}) WriteFile(file, "text");
  }

  bool Succeeds(const std::function<bool()>& attempt, bool with_gpu = false) const {
    const pid_t child = fork();
    if (child == 0)
      _exit((with_gpu ? EnterGpuSandbox() : EnterSandbox({granted})) ? 2 : attempt() ? 0 : 1);
    int status = 0;
    waitpid(child, &status, 0);
    EXPECT_TRUE(WIFEXITED(status) && WEXITSTATUS(status) < 2) << status;
    return status == 0;
  }

  TemporaryFolder folder;
  Path granted = folder.path() / "granted";
  Path other = folder.path() / "other";
};

TEST_F(SandboxTest, OnlyGrantedFilesCanBeReadAndNoneChanged) {
  EXPECT_TRUE(Succeeds([&] { return MappedFile(granted).bytes() == "text"; }));
  EXPECT_FALSE(Succeeds([&] { return open(other.c_str(), O_RDONLY) >= 0; }));
  EXPECT_FALSE(Succeeds([&] { return write(open(granted.c_str(), O_WRONLY), "x", 1) == 1; }));
  EXPECT_FALSE(Succeeds([&] { return unlink(other.c_str()) == 0; }));
}

TEST_F(SandboxTest, AnInheritedDescriptorIsClosed) {
  const Descriptor low(open(other.c_str(), O_RDONLY));
  const Descriptor high(fcntl(low.get(), F_DUPFD, 50));
  EXPECT_FALSE(Succeeds([&] { return lseek(high.get(), 0, SEEK_SET) == 0; }));
}

TEST_F(SandboxTest, ThereAreNoSocketsProcessesOrSignalsToOthers) {
  const pid_t parent = getpid();
  EXPECT_FALSE(Succeeds([] { return socket(AF_UNIX, SOCK_STREAM, 0) >= 0; }));
  for (const bool with_gpu : {false, true}) {
    EXPECT_FALSE(Succeeds([] { return socket(AF_INET, SOCK_STREAM, 0) >= 0; }, with_gpu));
    EXPECT_FALSE(Succeeds([] { return fork() >= 0; }, with_gpu));
    EXPECT_FALSE(Succeeds([] { return execl("/bin/true", "true", nullptr) == 0; }, with_gpu));
    EXPECT_FALSE(Succeeds([&] { return kill(parent, 0) == 0; }, with_gpu));
  }
}

TEST_F(SandboxTest, AGpusDriverKeepsItsFilesLocalSocketsAndThreads) {
  EXPECT_TRUE(Succeeds(
      [&] {
        bool opened = false;
        std::thread([&] { opened = open(other.c_str(), O_RDWR) >= 0; }).join();
        return opened && socket(AF_UNIX, SOCK_STREAM, 0) >= 0;
      },
      true));
}

TEST_F(SandboxTest, ThreadsAndMemoryAreThereUpToALimit) {
  const auto maps = [](size_t bytes, int sharing) {
    return mmap(nullptr, bytes, PROT_READ | PROT_WRITE, sharing | MAP_ANONYMOUS | MAP_NORESERVE, -1,
                0) != MAP_FAILED;
  };
  EXPECT_TRUE(Succeeds([&] {
    bool mapped = false;
    std::thread([&] { mapped = maps(1 << 20, MAP_PRIVATE); }).join();
    return mapped;
  }));
  EXPECT_FALSE(Succeeds([&] { return maps(size_t{1} << 44, MAP_PRIVATE); }));
  EXPECT_FALSE(Succeeds([&] { return maps(1 << 20, MAP_SHARED); }));
}

}  // namespace
}  // namespace tunesmith
