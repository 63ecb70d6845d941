#include "proto/address.h"

#include <arpa/inet.h>

#include <algorithm>
#include <cctype>

#include "support/error.h"
#include "support/text.h"

namespace tunesmith {

Address ParseAddress(std::string_view flag, std::string_view text) {
  const size_t colon = text.rfind(':');
  const std::string_view host = text.substr(0, colon);
  const bool bracketed = host.starts_with('[') && host.ends_with(']');
  Address address{std::string(bracketed ? host.substr(1, host.size() - 2) : host)};
  const int64_t port = colon == text.npos ? -1 : ParseInteger(text.substr(colon + 1)).value_or(-1);
  if (port < 0 || port > 65535 || !(bracketed ? IsIpAddress(address.host) : IsHostName(host))) {
    Fail(Status::kUsage, "{} needs HOST:PORT, such as 127.0.0.1:7070 or [::1]:7070, not {}", flag,
         Quoted(text));
  }
  address.port = static_cast<int>(port);
  return address;
}

std::string ToString(const Address& address) {
  const bool is_ipv6 = address.host.find(':') != std::string::npos;
  return fmt::format("{}:{}", is_ipv6 ? "[" + address.host + "]" : address.host, address.port);
}

bool IsLoopback(const Address& address) {
  if (in_addr ip{}; inet_pton(AF_INET, address.host.c_str(), &ip) == 1)
    return ntohl(ip.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
  if (in6_addr ip{}; inet_pton(AF_INET6, address.host.c_str(), &ip) == 1)
    return IN6_IS_ADDR_LOOPBACK(&ip);
  return address.host == "localhost";
}

bool IsIpAddress(const std::string& host) {
  in6_addr ip{};
  return inet_pton(AF_INET, host.c_str(), &ip) == 1 || inet_pton(AF_INET6, host.c_str(), &ip) == 1;
}

bool IsHostName(std::string_view host) {
  return !host.empty() && host.size() <= 253 && std::ranges::all_of(host, [](unsigned char c) {
    return std::isalnum(c) || c == '.' || c == '-' || c == '_';
  });
}

}  // namespace tunesmith
