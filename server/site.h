#pragma once

#include <mutex>

#include "server/fleet_view.h"
#include "server/http_server.h"
#include "server/metrics.h"
#include "server/tokens.h"
#include "support/stopwatch.h"

namespace tunesmith {

// Where a visitor's browser is asked for a token.
constexpr char kSignInPath[] = "/sign-in";

// Writes a whole HTML document. `may_sign_in` says whether to link to kSignInPath.
using RenderFleet = std::function<std::string(const FleetView& view, bool may_sign_in)>;

// What a server has over HTTP: its metrics, and the page of its fleet. Neither needs a token, but
// the page has names and keys only for those who could list them.
class Site {
 public:
  // A server that `trusts_own_user` has only that user's token.
  Site(const Address& address, Hub& hub, const Metrics& metrics, const Tokens& tokens,
       bool trusts_own_user, RenderFleet render);

  int port() const { return server_.port(); }

 private:
  HttpResponse Answer(const HttpRequest& request);
  FleetView ViewFor(const HttpRequest& request);
  bool MayRead(const HttpRequest& request) const;

  Hub& hub_;
  const Metrics& metrics_;
  const Tokens& tokens_;
  bool trusts_own_user_;
  RenderFleet render_;
  std::mutex page_mutex_;  // A view holds all the misses for a moment, so one is made at a time.
  std::optional<std::pair<FleetView, Stopwatch>> nameless_;
  HttpServer server_;
};

}  // namespace tunesmith
