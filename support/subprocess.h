#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "support/files.h"

namespace tunesmith {

// Whole messages over a stream socket.
class Channel {
 public:
  enum class Failure { kClosed, kTimedOut };

  explicit Channel(Descriptor socket) : socket_(std::move(socket)) {}

  // False if the other end is gone.
  bool Send(std::string_view message);

  // The next message, or nothing with `failure()` set. Time for which this process is suspended
  // does not count towards `seconds`.
  std::optional<std::string> Receive(double seconds);

  Failure failure() const { return failure_; }

 private:
  bool Read(char* data, size_t size, double& seconds_left);

  Descriptor socket_;
  Failure failure_ = Failure::kClosed;
};

// A child process whose standard input is a channel to its parent. It has a process group of its
// own, so Ctrl-C reaches the parent alone. The destructor kills it.
class Subprocess {
 public:
  explicit Subprocess(const std::vector<std::string>& command);
  Subprocess(const Subprocess&) = delete;
  Subprocess& operator=(const Subprocess&) = delete;
  ~Subprocess();

  Channel& channel() { return channel_; }

  struct Ending {
    int signal = 0;  // Zero if it exited.
    std::string description;
  };
  // Kills the child unless it has ended, and says how it ended.
  Ending Stop();

 private:
  Channel channel_{Descriptor()};
  pid_t pid_ = -1;
};

// Runs a program to its end. If it fails, returns what it printed.
std::optional<std::string> FailureOf(const std::vector<std::string>& command);

// The folder that holds the running program.
Path ProgramFolder();

}  // namespace tunesmith
