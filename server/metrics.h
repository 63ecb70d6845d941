#pragma once

#include <memory>
#include <optional>
#include <string>

#include "proto/address.h"
#include "server/http_page.h"
#include "server/hub.h"

namespace tunesmith {

// The server's figures for Prometheus. They are counts, and name no workload, model or token.
class Metrics {
 public:
  explicit Metrics(const Hub& hub);
  ~Metrics();

  // Serves them over HTTP at /metrics, and returns the port.
  int Expose(const Address& address);

  void CountCall(const std::string& method, const std::string& code, double seconds);

 private:
  class Figures;

  std::unique_ptr<Figures> figures_;
  std::optional<HttpPage> page_;
};

}  // namespace tunesmith
