#include "server/http_server.h"

#include <microhttpd.h>
#include <netdb.h>

#include "support/error.h"
#include "support/files.h"
#include "support/text.h"

namespace tunesmith {
namespace {

// Visitors must not use up the server's descriptors.
constexpr unsigned kMaxConnections = 256;
constexpr unsigned kIdleSeconds = 30;

std::string HeaderOf(MHD_Connection* connection, const char* name) {
  const char* value = MHD_lookup_connection_value(connection, MHD_HEADER_KIND, name);
  return value != nullptr ? value : "";
}

std::string TokenOf(MHD_Connection* connection) {
  constexpr std::string_view kScheme = "Bearer ";
  const std::string header = HeaderOf(connection, MHD_HTTP_HEADER_AUTHORIZATION);
  if (header.starts_with(kScheme)) return header.substr(kScheme.size());
  char* password = nullptr;
  MHD_free(MHD_basic_auth_get_username_password(connection, &password));
  const std::unique_ptr<char, void (*)(void*)> owner(password, MHD_free);
  return password != nullptr ? password : "";
}

Address PeerOf(MHD_Connection* connection) {
  const sockaddr* peer =
      MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CLIENT_ADDRESS)->client_addr;
  char host[NI_MAXHOST] = "";
  char port[NI_MAXSERV] = "";
  getnameinfo(peer, peer->sa_family == AF_INET6 ? sizeof(sockaddr_in6) : sizeof(sockaddr_in), host,
              sizeof(host), port, sizeof(port), NI_NUMERICHOST | NI_NUMERICSERV);
  // A socket for both kinds of address gives an IPv4 peer this form.
  constexpr std::string_view kMapped = "::ffff:";
  return {host + (std::string_view(host).starts_with(kMapped) ? kMapped.size() : 0),
          static_cast<int>(ParseInteger(port).value_or(0))};
}

MHD_Result Answer(void* handler, MHD_Connection* connection, const char* path, const char*,
                  const char*, const char*, size_t*, void**) {
  HttpResponse answer;
  try {
    answer = (*static_cast<const HttpServer::Handler*>(handler))(
        {path, PeerOf(connection), HeaderOf(connection, MHD_HTTP_HEADER_HOST),
         TokenOf(connection)});
  } catch (const std::exception&) {
    answer = {.status = MHD_HTTP_SERVICE_UNAVAILABLE, .body = "the server's log has the cause\n"};
  }
  const std::unique_ptr<MHD_Response, void (*)(MHD_Response*)> response(
      MHD_create_response_from_buffer(answer.body.size(), answer.body.data(),
                                      MHD_RESPMEM_MUST_COPY),
      MHD_destroy_response);
  for (const auto& [name, value] : answer.headers)
    MHD_add_response_header(response.get(), name.c_str(), value.c_str());
  return MHD_queue_response(connection, answer.status, response.get());
}

}  // namespace

HttpServer::HttpServer(const Address& address, Handler handler)
    : handler_(std::move(handler)), daemon_(nullptr, MHD_stop_daemon) {
  const auto fail = [&](std::string_view cause) {
    Fail(Status::kUnavailable, "cannot listen on {}: {}", ToString(address), cause);
  };
  const bool ipv6 = address.host.find(':') != std::string::npos;
  const addrinfo wanted{.ai_family = ipv6 ? AF_INET6 : AF_INET, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int error =
          getaddrinfo(address.host.c_str(), std::to_string(address.port).c_str(), &wanted, &found))
    fail(gai_strerror(error));
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(found, freeaddrinfo);
  daemon_.reset(MHD_start_daemon(MHD_USE_AUTO_INTERNAL_THREAD | MHD_USE_THREAD_PER_CONNECTION |
                                     (ipv6 ? MHD_USE_DUAL_STACK : 0),
                                 address.port, nullptr, nullptr, Answer, &handler_,
                                 MHD_OPTION_SOCK_ADDR, found->ai_addr, MHD_OPTION_CONNECTION_LIMIT,
                                 kMaxConnections, MHD_OPTION_CONNECTION_TIMEOUT, kIdleSeconds,
                                 MHD_OPTION_END));
  if (!daemon_) fail(SystemError());
}

int HttpServer::port() const {
  return MHD_get_daemon_info(daemon_.get(), MHD_DAEMON_INFO_BIND_PORT)->port;
}

}  // namespace tunesmith
