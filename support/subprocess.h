#pragma once

#include <sys/types.h>

#include <cmath>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "support/files.h"
#include "support/interrupt.h"

namespace tunesmith {

// Whole messages over a stream socket, to a peer that need not keep to the rules. Time for which
// this process is suspended does not count towards `seconds`.
class Channel {
 public:
  enum class Failure { kClosed, kTimedOut };

  explicit Channel(Descriptor socket, Pulse pulse = ThrowIfInterrupted)
      : socket_(std::move(socket)), pulse_(std::move(pulse)) {}

  // False, with `failure()` set, if the message could not be sent.
  bool Send(std::string_view message, double seconds = HUGE_VAL);

  // The next message, or nothing with `failure()` set. One over `max_bytes` ends the channel.
  std::optional<std::string> Receive(double seconds, size_t max_bytes = SIZE_MAX);

  Failure failure() const { return failure_; }

 private:
  bool Read(char* data, size_t size, double& seconds_left);
  bool Await(short event, double& seconds_left);

  Descriptor socket_;
  Pulse pulse_;
  Failure failure_ = Failure::kClosed;
};

// A child process whose standard input is a channel to its parent. It has a process group of its
// own, so Ctrl-C reaches the parent alone. Of the environment, which may hold secrets, it gets only
// what loads and debugs programs, and what steers the GPU driver. The destructor kills it.
class Subprocess {
 public:
  // A trusted one gets all the environment.
  Subprocess(const std::vector<std::string>& command, Pulse pulse, bool trusted = false);
  Subprocess(const Subprocess&) = delete;
  Subprocess& operator=(const Subprocess&) = delete;
  ~Subprocess();

  Channel& channel() { return channel_; }
  pid_t pid() const { return pid_; }

  // So far, without its own children's.
  double CpuSeconds() const;
  int64_t ResidentBytes() const;

  struct Ending {
    int signal = 0;  // Zero if it exited, and SIGSTOP if it was found suspended.
    std::string description;
  };
  // Kills the child unless it has ended, and says how it ended.
  Ending Stop();

 private:
  Channel channel_{Descriptor()};
  pid_t pid_ = -1;
};

// Runs a program to its end. If it fails, returns what it printed. Its environment is that of a
// Subprocess, or else just the given NAME=VALUE entries.
std::optional<std::string> FailureOf(const std::vector<std::string>& command,
                                     const std::vector<std::string>& environment = {});

// As exec takes them.
std::vector<char*> NullTerminated(const std::vector<std::string>& words);

// The value of an environment variable that is set and not empty.
std::optional<std::string> Environment(const char* name);

// The folder that holds the running program.
Path ProgramFolder();

}  // namespace tunesmith
