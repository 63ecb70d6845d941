#include "server/http_page.h"

#include <netdb.h>
#include <poll.h>
#include <sys/socket.h>

#include <cerrno>
#include <list>
#include <memory>

#include "support/error.h"
#include "support/stopwatch.h"
#include "support/text.h"

namespace tunesmith {
namespace {

// Nobody can hold up the others, or use up the server's descriptors or memory.
constexpr size_t kMaxVisits = 64;
constexpr size_t kMaxRequestHeadBytes = 16 << 10;
constexpr double kMaxVisitSeconds = 30;

constexpr int kSliceMs = 100;

// The port has the same place in the addresses of both families.
in_port_t& PortOf(sockaddr* address) { return reinterpret_cast<sockaddr_in*>(address)->sin_port; }

std::string Response(std::string_view status, std::string_view body, bool head_only = false) {
  return fmt::format(
      "HTTP/1.1 {}\r\nContent-Type: text/plain; version=0.0.4; charset=utf-8\r\n"
      "Content-Length: {}\r\nConnection: close\r\n\r\n{}",
      status, body.size(), head_only ? "" : body);
}

}  // namespace

struct HttpPage::Visit {
  Descriptor socket;
  std::string request;
  std::string unsent;  // Empty until the request is whole.
  Stopwatch age;
};

HttpPage::HttpPage(const Address& address, std::string path, std::function<std::string()> text)
    : path_(std::move(path)), text_(std::move(text)), port_(address.port) {
  const auto fail = [&](std::string_view cause) {
    Fail(Status::kUnavailable, "cannot listen on {}: {}", ToString(address), cause);
  };
  const addrinfo wanted{.ai_socktype = SOCK_STREAM};
  addrinfo* first = nullptr;
  if (const int error = getaddrinfo(address.host.c_str(), nullptr, &wanted, &first))
    fail(gai_strerror(error));
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(first, freeaddrinfo);

  std::string cause;
  for (addrinfo* each = first; each != nullptr; each = each->ai_next) {
    Descriptor listener(socket(each->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
    const int on = 1;
    setsockopt(listener.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on));
    PortOf(each->ai_addr) = htons(port_);
    if (bind(listener.get(), each->ai_addr, each->ai_addrlen) != 0 ||
        listen(listener.get(), SOMAXCONN) != 0 ||
        getsockname(listener.get(), each->ai_addr, &each->ai_addrlen) != 0) {
      cause = SystemError();
      continue;
    }
    port_ = ntohs(PortOf(each->ai_addr));
    listeners_.push_back(std::move(listener));
  }
  if (listeners_.empty()) fail(cause);
  thread_ = std::jthread([this](const std::stop_token& stop) { Serve(stop); });
}

void HttpPage::Serve(const std::stop_token& stop) const {
  std::list<Visit> visits;  // The oldest first.
  while (!stop.stop_requested()) {
    std::vector<pollfd> awaited;
    for (const Descriptor& listener : listeners_) awaited.push_back({listener.get(), POLLIN});
    for (const Visit& visit : visits)
      awaited.push_back(
          {visit.socket.get(), visit.unsent.empty() ? short{POLLIN} : short{POLLOUT}});
    poll(awaited.data(), awaited.size(), kSliceMs);

    for (const Descriptor& listener : listeners_) {
      Descriptor socket(accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
      if (socket.get() >= 0) visits.push_back({std::move(socket)});
    }
    visits.remove_if(
        [&](Visit& visit) { return !Advance(visit) || visit.age.Seconds() > kMaxVisitSeconds; });
    while (visits.size() > kMaxVisits) visits.pop_front();
  }
}

// Reads and writes what it can without waiting. False once the visit is over.
bool HttpPage::Advance(Visit& visit) const {
  if (visit.unsent.empty()) {
    char chunk[4096];
    const ssize_t received = recv(visit.socket.get(), chunk, sizeof(chunk), 0);
    if (received <= 0) return received < 0 && errno == EAGAIN;
    visit.request.append(chunk, received);
    std::erase(visit.request, '\r');
    if (visit.request.find("\n\n") == std::string::npos)
      return visit.request.size() <= kMaxRequestHeadBytes;
    visit.unsent = Answer(visit.request);
  }
  const ssize_t sent =
      send(visit.socket.get(), visit.unsent.data(), visit.unsent.size(), MSG_NOSIGNAL);
  if (sent < 0) return errno == EAGAIN;
  return !visit.unsent.erase(0, sent).empty();
}

std::string HttpPage::Answer(const std::string& request) const {
  const std::vector<std::string> words = Split(request.substr(0, request.find('\n')), " ?");
  if (words.size() < 2 || (words[0] != "GET" && words[0] != "HEAD"))
    return Response("400 Bad Request", "");
  if (words[1] != path_) return Response("404 Not Found", "");
  return Response("200 OK", text_(), words[0] == "HEAD");
}

}  // namespace tunesmith
