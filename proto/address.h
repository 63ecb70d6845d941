#pragma once

#include <string>
#include <string_view>

namespace tunesmith {

struct Address {
  std::string host;  // A name, or an IP address without brackets.
  int port = 0;
};

// "host:7070" or "[::1]:7070". Anything else is a usage error that names `flag`.
Address ParseAddress(std::string_view flag, std::string_view text);

std::string ToString(const Address& address);

// Whether it is this machine whatever DNS says: "localhost", or a loopback address.
bool IsLoopback(const Address& address);

bool IsIpAddress(const std::string& host);
bool IsHostName(std::string_view host);

}  // namespace tunesmith
