#include "server/site.h"

#include "proto/own_server.h"

namespace tunesmith {
namespace {

// Another site can point a name of its own at this machine, and have the user's browser read it.
bool NamesLoopback(std::string_view host) {
  const bool is_ipv6 = host.starts_with('[');
  if (is_ipv6) host.remove_prefix(1);
  return IsLoopback({std::string(host.substr(0, host.find(is_ipv6 ? ']' : ':')))});
}

}  // namespace

Site::Site(const Address& address, Hub& hub, const Metrics& metrics, const Tokens& tokens,
           bool trusts_own_user, RenderFleet render)
    : hub_(hub),
      metrics_(metrics),
      tokens_(tokens),
      trusts_own_user_(trusts_own_user),
      render_(std::move(render)),
      server_(address, std::bind_front(&Site::Answer, this)) {}

HttpResponse Site::Answer(const HttpRequest& request) {
  if (request.path == "/metrics") {
    return {.headers = {{"Content-Type", "text/plain; version=0.0.4; charset=utf-8"}},
            .body = metrics_.Text()};
  }
  // There is no TLS here, so nobody is asked to send a token across a network.
  const bool may_sign_in = IsLoopback(request.peer);
  if (request.path == kSignInPath && may_sign_in) {
    if (MayRead(request)) return {.status = 303, .headers = {{"Location", "./"}}};
    return {.status = 401,
            .headers = {{"WWW-Authenticate", R"(Basic realm="Tunesmith")"}},
            .body = "give any name, and a read token as the password\n"};
  }
  if (request.path != "/") return {.status = 404};
  return {.headers = {{"Content-Type", "text/html; charset=utf-8"},
                      {"Cache-Control", "no-store"},
                      {"X-Frame-Options", "DENY"}},
          .body = render_(ViewFor(request), may_sign_in)};
}

// A view takes the database's lock, which visitors with no token must not keep busy.
FleetView Site::ViewFor(const HttpRequest& request) {
  constexpr double kSecondsKept = 5;
  const bool may_read = MayRead(request);
  const std::scoped_lock lock(page_mutex_);
  if (may_read) return ViewOf(hub_, true);
  if (!nameless_ || nameless_->second.Seconds() > kSecondsKept)
    nameless_.emplace(ViewOf(hub_, false), Stopwatch());
  return nameless_->first;
}

bool Site::MayRead(const HttpRequest& request) const try {
  if (trusts_own_user_ && NamesLoopback(request.host) && IsOwnPeer(request.peer)) return true;
  tokens_.Authorize("Bearer " + request.token, Role::kRead);
  return true;
} catch (const RpcError&) {
  return false;
}

}  // namespace tunesmith
