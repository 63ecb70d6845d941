#include "server/http_page.h"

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

MHD_Result Answer(void* context, MHD_Connection* connection, const char* path, const char*,
                  const char*, const char*, size_t*, void**) {
  const auto& content = *static_cast<const HttpPage::Content*>(context);
  const bool found = content.path == path;
  std::string text = found ? content.text() : "";
  const std::unique_ptr<MHD_Response, void (*)(MHD_Response*)> response(
      MHD_create_response_from_buffer(text.size(), text.data(), MHD_RESPMEM_MUST_COPY),
      MHD_destroy_response);
  MHD_add_response_header(response.get(), "Content-Type",
                          "text/plain; version=0.0.4; charset=utf-8");
  return MHD_queue_response(connection, found ? MHD_HTTP_OK : MHD_HTTP_NOT_FOUND, response.get());
}

}  // namespace

HttpPage::HttpPage(const Address& address, Content content)
    : content_(std::move(content)), daemon_(nullptr, MHD_stop_daemon) {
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
  daemon_.reset(MHD_start_daemon(
      MHD_USE_AUTO_INTERNAL_THREAD | (ipv6 ? MHD_USE_DUAL_STACK : 0), address.port, nullptr,
      nullptr, Answer, &content_, MHD_OPTION_SOCK_ADDR, found->ai_addr, MHD_OPTION_CONNECTION_LIMIT,
      kMaxConnections, MHD_OPTION_CONNECTION_TIMEOUT, kIdleSeconds, MHD_OPTION_END));
  if (!daemon_) fail(SystemError());
}

int HttpPage::port() const {
  return MHD_get_daemon_info(daemon_.get(), MHD_DAEMON_INFO_BIND_PORT)->port;
}

}  // namespace tunesmith
