#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>

#include "support/error.h"
#include "support/hardware.h"

// What both ends of a connection agree on, beside the messages of tunesmith/v1/tuning.proto.

namespace google::protobuf {
class Message;
}

namespace tunesmith {

using Message = google::protobuf::Message;

// Goes up when a worker would misread the jobs of the release before, as after a change to
// runtime/kernel.h.
constexpr int kJobProtocol = 1;

constexpr int kMaxRequestBytes = 16 << 20;
constexpr size_t kChunkBytes = 1 << 20;

// gRPC's status codes.
enum class Code : uint8_t {
  kCancelled = 1,
  kUnknown = 2,
  kInvalidArgument = 3,
  kDeadlineExceeded = 4,
  kNotFound = 5,
  kPermissionDenied = 7,
  kResourceExhausted = 8,
  kFailedPrecondition = 9,
  kAborted = 10,
  kUnimplemented = 12,
  kInternal = 13,
  kUnavailable = 14,
  kUnauthenticated = 16,
};

// A call that failed. What a handler throws on the server is thrown again in its caller.
class RpcError : public std::runtime_error {
 public:
  RpcError(Code code, const std::string& message) : std::runtime_error(message), code_(code) {}

  Code code() const { return code_; }

 private:
  Code code_;
};

template <typename... Args>
[[noreturn]] void Reject(Code code, fmt::format_string<Args...> format, Args&&... args) {
  throw RpcError(code, fmt::format(format, std::forward<Args>(args)...));
}

// One end of a call.
class Stream {
 public:
  virtual ~Stream() = default;

  // False once the other end has nothing more to say.
  virtual bool Read(Message& message) = 0;
  virtual void Write(const Message& message) = 0;
};

struct WorkerIdentity {
  std::string id;
  std::string name;
  Hardware hardware;
  std::string device;
  std::string release;
};

// A background client gets workers only while they have no other.
enum class Urgency : uint8_t { kInteractive, kBackground };

struct WorkerStatus {
  WorkerIdentity worker;
  std::string client;  // Whose job it is running. Empty if it is idle.
  int64_t jobs_done = 0;
};

std::string Release();      // "0.1.0"
std::string ProcessName();  // "host/1234"

}  // namespace tunesmith
