#pragma once

#include <memory>
#include <optional>

#include "proto/address.h"
#include "server/credentials.h"
#include "server/hub.h"
#include "server/metrics.h"
#include "server/tokens.h"

namespace grpc {
class Server;
class Service;
}  // namespace grpc

namespace tunesmith {

// The gRPC server: it checks each call's token, and hands the call to its function in calls.h.
// Health checks and reflection need no token. The destructor ends the calls that remain.
class Endpoint {
 public:
  Endpoint(const Address& address, const std::optional<TlsIdentity>& tls, const Tokens& tokens,
           Hub& hub, Metrics& metrics);
  ~Endpoint();

  int port() const { return port_; }

  // Has health checks answer NOT_SERVING.
  void AnnounceStop();

 private:
  std::unique_ptr<grpc::Service> service_;
  std::unique_ptr<grpc::Server> server_;
  int port_ = 0;
};

}  // namespace tunesmith
