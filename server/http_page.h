#pragma once

#include <functional>
#include <string>
#include <thread>
#include <vector>

#include "proto/address.h"
#include "support/files.h"

namespace tunesmith {

// Serves one page of plain text over HTTP, from a thread of its own. The web server that comes with
// prometheus-cpp has no IPv6 in Debian's build.
class HttpPage {
 public:
  HttpPage(const Address& address, std::string path, std::function<std::string()> text);

  int port() const { return port_; }

 private:
  struct Visit;

  void Serve(const std::stop_token& stop) const;
  bool Advance(Visit& visit) const;
  std::string Answer(const std::string& request) const;

  const std::string path_;
  const std::function<std::string()> text_;
  int port_;
  std::vector<Descriptor> listeners_;  // One for each address of the host.
  std::jthread thread_;
};

}  // namespace tunesmith
