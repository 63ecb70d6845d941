#pragma once

#include <memory>
#include <string>

#include "proto/address.h"
#include "server/hub.h"

namespace tunesmith {

// The server's figures for Prometheus. They are counts, and name no workload, model or token.
class Metrics {
 public:
  explicit Metrics(const Hub& hub);
  ~Metrics();

  std::string Text() const;

  void CountCall(const std::string& method, const std::string& code, double seconds);

 private:
  class Figures;

  std::unique_ptr<Figures> figures_;
};

}  // namespace tunesmith
