#pragma once

#include <functional>
#include <memory>
#include <string>

#include "proto/address.h"

struct MHD_Daemon;

namespace tunesmith {

// Serves one page of plain text over HTTP, from a thread of its own. The web server that comes with
// prometheus-cpp has no IPv6 in Debian's build.
class HttpPage {
 public:
  struct Content {
    std::string path;
    std::function<std::string()> text;
  };

  HttpPage(const Address& address, Content content);
  HttpPage(HttpPage&&) = delete;

  int port() const;

 private:
  Content content_;
  std::unique_ptr<MHD_Daemon, void (*)(MHD_Daemon*)> daemon_;
};

}  // namespace tunesmith
