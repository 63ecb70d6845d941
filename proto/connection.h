#pragma once

#include <functional>
#include <memory>
#include <string>

#include "proto/access.h"
#include "proto/protocol.h"
#include "support/interrupt.h"

namespace grpc {
class Channel;
}

namespace tunesmith {

// A call in progress. Each step has a deadline, and throws an RpcError if the call has failed. The
// destructor cancels it.
class Rpc : public Stream {
 public:
  // Reads a message that has to come.
  virtual void Expect(Message& message) = 0;

  // Says that nothing more will be written, and waits for the server to agree.
  virtual void Close() = 0;
};

// The way to a server, for one thread. It connects when first used.
class Connection {
 public:
  // Takes a line that tells the user why nothing is happening.
  using Notify = std::function<void(const std::string&)>;

  Connection(ServerAccess access, Notify notify, Pulse pulse = ThrowIfInterrupted);

  // Starts the method that takes `request`'s type, and writes the request.
  std::unique_ptr<Rpc> Open(const Message& request);

  // Repeats `attempt` for as long as it fails for want of the server, up to the time to wait. Any
  // RpcError that remains becomes a UserError.
  void Persist(const std::function<void()>& attempt);

  // The same for an attempt that may last for days. The time starts anew when it calls `reached`.
  void Persist(const std::function<void(const std::function<void()>& reached)>& attempt);

  // A persistent call with one response.
  void Ask(const Message& request, Message& response);

  const ServerAccess& access() const { return access_; }
  void Note(const std::string& line) const { notify_(line); }

 private:
  void Dial();
  [[noreturn]] void GiveUp(const RpcError& error, double waited) const;

  ServerAccess access_;
  Notify notify_;
  Pulse pulse_;
  std::shared_ptr<grpc::Channel> channel_;
  std::string token_;  // For whoever is at the other end of the channel.
  bool ever_answered_ = false;
};

}  // namespace tunesmith
