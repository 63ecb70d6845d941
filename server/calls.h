#pragma once

#include "proto/protocol.h"
#include "server/hub.h"

// The methods of proto/tunesmith/v1/tuning.proto, for callers whose role has been checked. Each
// refuses by throwing an RpcError.

namespace tunesmith {

class Caller : public Stream {
 public:
  // Ends the call from another thread.
  virtual void HangUp() = 0;

  // Reads a message that has to come.
  template <typename Request>
  Request Expect() {
    Request request;
    if (!Read(request)) Reject(Code::kInvalidArgument, "the request is missing");
    return request;
  }
};

namespace calls {

// database_calls.cc
void Lookup(Hub& hub, Caller& caller);
void ListTrials(Hub& hub, Caller& caller);
void ListKeys(Hub& hub, Caller& caller);
void ListPlatforms(Hub& hub, Caller& caller);
void AddMisses(Hub& hub, Caller& caller);
void ListMisses(Hub& hub, Caller& caller);
void AddTrials(Hub& hub, Caller& caller);
void MarkMisses(Hub& hub, Caller& caller);

// fleet_calls.cc
void ListWorkers(Hub& hub, Caller& caller);
void Measure(Hub& hub, Caller& caller);
void Work(Hub& hub, Caller& caller);
void PutFile(Hub& hub, Caller& caller);
void GetFile(Hub& hub, Caller& caller);

}  // namespace calls
}  // namespace tunesmith
