#include "proto/own_server.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <pwd.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>
#include <cstring>
#include <fstream>
#include <memory>
#include <set>

#include "proto/access.h"
#include "proto/protocol.h"
#include "support/subprocess.h"
#include "support/text.h"

namespace tunesmith {
namespace {

// An IPv4 address takes its IPv6 form, as one kind of socket may answer for the other.
std::string IpBytes(const std::string& ip) {
  std::string bytes(sizeof(in6_addr), '\0');
  inet_pton(AF_INET6, (ip.find(':') == ip.npos ? "::ffff:" + ip : ip).c_str(), bytes.data());
  return bytes;
}

// The kernel's tables print an address as 32-bit words in the host's order.
std::string IpBytesFromTable(std::string_view hexadecimal) {
  std::string bytes = IpBytes("0.0.0.0");
  for (size_t end = bytes.size(); hexadecimal.size() >= 8; end -= 4, hexadecimal.remove_suffix(8)) {
    const uint32_t word =
        std::stoul(std::string(hexadecimal.substr(hexadecimal.size() - 8)), nullptr, 16);
    std::memcpy(&bytes[end - 4], &word, 4);
  }
  return bytes;
}

// The users who have a socket at that address and port: one that may take a connection if
// `listening`, and otherwise one end of a connection.
std::set<uid_t> OwnersAt(const std::string& ip, int port, bool listening) {
  const std::string wanted = IpBytes(ip);
  std::set<uid_t> exact;
  std::set<uid_t> wildcard;
  for (const char* name : {"/proc/net/tcp", "/proc/net/tcp6"}) {
    std::ifstream table(name);  // Without IPv6, there is no second one.
    if (!table && name == std::string_view("/proc/net/tcp")) {
      Fail(Status::kUnavailable,
           "cannot tell whose server has port {}: {}: {}\n  if you trust it, give --token-file {}",
           port, name, SystemError(), ShellWord(OwnTokenPath().string()));
    }
    for (std::string line; std::getline(table, line);) {
      char local[33];
      unsigned local_port = 0;
      unsigned state = 0;
      uid_t user = 0;
      if (std::sscanf(line.c_str(), "%*d: %32[0-9A-F]:%x %*s %x %*s %*s %*s %u", local, &local_port,
                      &state, &user) != 4 ||
          (state == TCP_LISTEN) != listening || state == TCP_TIME_WAIT || local_port != port)
        continue;
      const std::string bound = IpBytesFromTable(local);
      if (bound == wanted) exact.insert(user);
      if (bound == IpBytes("::") || bound == IpBytes("0.0.0.0")) wildcard.insert(user);
    }
  }
  return exact.empty() ? wildcard : exact;
}

Descriptor Connect(const std::string& ip, int port) {
  const addrinfo wanted{.ai_flags = AI_NUMERICHOST, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(ip.c_str(), std::to_string(port).c_str(), &wanted, &found))
    Reject(Code::kUnavailable, "{}", gai_strerror(error));
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(found, freeaddrinfo);
  Descriptor connection(socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const int on = 1;
  setsockopt(connection.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
  const timeval patience{.tv_sec = 1};  // On loopback, only a full backlog makes it wait.
  setsockopt(connection.get(), SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience));
  if (connect(connection.get(), found->ai_addr, found->ai_addrlen) != 0)
    Reject(Code::kUnavailable, "{}", errno == EINPROGRESS ? "no answer" : SystemError());
  return connection;
}

}  // namespace

Path OwnTokenPath() {
  std::optional<std::string> home = Environment("HOME");
  if (const passwd* user = home ? nullptr : getpwuid(geteuid())) home = user->pw_dir;
  if (!home) Fail(Status::kUnavailable, "this user has no home to keep a token in\n  set $HOME");
  return Path(*home) / ".tunesmith" / "token";
}

std::string ReadOwnToken() {
  const Path path = OwnTokenPath();
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) return "";
  const auto fail = [&](std::string_view cause) {
    Fail(Status::kUnavailable,
         "the token in {} {}\n  delete it and start `tune serve` again, which makes a new one",
         Quoted(path.string()), cause);
  };
  if (status.st_uid != geteuid()) fail("belongs to another user");
  if ((status.st_mode & (S_IRWXG | S_IRWXO)) != 0) fail("is open to other users");
  const std::vector<std::string> words = Split(ReadCredential(path), " \t\r\n");
  if (words.size() != 1 || !IsToken(words[0])) fail("is damaged");
  return words[0];
}

bool IsOwnPeer(const Address& peer) {
  return IsLoopback(peer) && OwnersAt(peer.host, peer.port, false) == std::set{geteuid()};
}

Descriptor ConnectToOwnServer(const Address& address) {
  // Another user may hold the port at one of the name's addresses, while ours is at the other.
  const std::vector<std::string> ips = IsIpAddress(address.host)
                                           ? std::vector{address.host}
                                           : std::vector<std::string>{"127.0.0.1", "::1"};
  const std::set<uid_t> only_us = {geteuid()};
  std::set<uid_t> listeners;
  for (const std::string& ip : ips) {
    const std::set<uid_t> before = OwnersAt(ip, address.port, true);
    listeners.insert(before.begin(), before.end());
    if (before != only_us) continue;
    Descriptor connection = Connect(ip, address.port);
    // The port may have changed hands meanwhile.
    if (OwnersAt(ip, address.port, true) == only_us) return connection;
  }
  listeners.erase(geteuid());
  if (listeners.empty()) Reject(Code::kUnavailable, "Connection refused");
  Fail(Status::kUnavailable,
       "server {} belongs to another user, with id {}\n  to use it, get a token from them, and "
       "give --token-file or set $TUNE_TOKEN; or run your own on another port",
       ToString(address), *listeners.begin());
}

}  // namespace tunesmith
