#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>

#include "proto/address.h"

struct MHD_Daemon;

namespace tunesmith {

struct HttpRequest {
  std::string path;
  Address peer;
  std::string host;   // As the visitor names this server.
  std::string token;  // A bearer's, or the password that a browser has asked for.
};

struct HttpResponse {
  unsigned status = 200;
  std::map<std::string, std::string> headers;
  std::string body;
};

// Answers each visitor on a thread of its own. The web server that comes with prometheus-cpp has no
// IPv6 in Debian's build.
class HttpServer {
 public:
  using Handler = std::function<HttpResponse(const HttpRequest&)>;

  HttpServer(const Address& address, Handler handler);
  HttpServer(HttpServer&&) = delete;

  int port() const;

 private:
  Handler handler_;
  std::unique_ptr<MHD_Daemon, void (*)(MHD_Daemon*)> daemon_;
};

}  // namespace tunesmith
