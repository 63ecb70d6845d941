#include "measure/sandbox.h"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <functional>
#include <thread>

#include "measure/gpu_files.h"

namespace tunesmith {
namespace {

class SandboxTest : public testing::Test {
 protected:
  SandboxTest() {
    for (const Path& file : {granted, other}) WriteFile(file, "text");
  }

  bool Succeeds(const std::function<bool()>& attempt, bool with_gpu = false) const {
    const pid_t child = fork();
    if (child == 0) {
      const bool unconfined = with_gpu ? HideAllButGpuFiles({granted}) || EnterGpuSandbox()
                                       : EnterSandbox({granted}).has_value();
      _exit(unconfined ? 2 : attempt() ? 0 : 1);
    }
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
  const std::string environment = "/proc/" + std::to_string(getpid()) + "/environ";
  for (const bool gpu : {false, true}) {
    EXPECT_TRUE(Succeeds([&] { return MappedFile(granted).bytes() == "text"; }, gpu));
    EXPECT_FALSE(Succeeds([&] { return open(other.c_str(), O_RDONLY) >= 0; }, gpu));
    EXPECT_FALSE(Succeeds([&] { return open(environment.c_str(), O_RDONLY) >= 0; }, gpu));
    EXPECT_FALSE(
        Succeeds([&] { return write(open(granted.c_str(), O_WRONLY), "x", 1) == 1; }, gpu));
    EXPECT_FALSE(Succeeds([&] { return unlink(other.c_str()) == 0; }, gpu));
    EXPECT_FALSE(Succeeds([&] { return truncate(other.c_str(), 0) == 0; }, gpu));
    EXPECT_FALSE(Succeeds([&] { return chmod(other.c_str(), 0777) == 0; }, gpu));
  }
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
    EXPECT_FALSE(Succeeds(
        [&] { return fcntl(open(granted.c_str(), O_RDONLY), F_SETOWN, parent) == 0; }, with_gpu));
  }
}

TEST_F(SandboxTest, AGpusDriverKeepsItsThreadsAndWhatDescribesTheMachine) {
  EXPECT_TRUE(Succeeds(
      [&] {
        bool opened = false;
        std::thread([&] {
          opened = open("/proc/self/maps", O_RDONLY) >= 0 && open("/proc/cpuinfo", O_RDONLY) >= 0 &&
                   open("/dev/null", O_RDWR) >= 0 && open(other.c_str(), O_RDONLY) < 0;
        }).join();
        return opened && socket(AF_UNIX, SOCK_STREAM, 0) >= 0;
      },
      true));
}

TEST_F(SandboxTest, AGpuJobReachesNoLocalService) {
  sockaddr_un name{.sun_family = AF_UNIX};
  (folder.path() / "service").string().copy(name.sun_path, sizeof(name.sun_path) - 1);
  const auto* address = reinterpret_cast<const sockaddr*>(&name);
  const Descriptor service(socket(AF_UNIX, SOCK_STREAM, 0));
  ASSERT_TRUE(bind(service.get(), address, sizeof(name)) == 0 && listen(service.get(), 2) == 0);
  const auto connects = [&] {
    return connect(Descriptor(socket(AF_UNIX, SOCK_STREAM, 0)).get(), address, sizeof(name)) == 0;
  };
  EXPECT_TRUE(connects());
  EXPECT_FALSE(Succeeds(connects, true));
  EXPECT_FALSE(Succeeds([] { return socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0) >= 0; }, true));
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
