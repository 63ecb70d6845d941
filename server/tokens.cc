#include "server/tokens.h"

#include <algorithm>
#include <sstream>

#include "proto/access.h"
#include "proto/protocol.h"
#include "proto/sha256.h"
#include "support/text.h"

namespace tunesmith {
namespace {

std::string HashOf(std::string_view token) { return Sha256().Add(token).Finish(); }

}  // namespace

std::string_view Name(Role role) {
  constexpr std::string_view kNames[] = {"read", "tune", "worker"};
  return kNames[static_cast<int>(role)];
}

Tokens::Tokens(std::string_view token) : roles_{{HashOf(token), std::nullopt}} {}

// No refusal quotes the line, which may hold a secret.
Tokens::Tokens(std::string_view text, std::string_view source) {
  std::istringstream lines{std::string(text)};
  int number = 0;
  for (std::string line; std::getline(lines, line);) {
    ++number;
    const std::vector<std::string> words = Split(line, " \t\r");
    if (words.empty() || words[0].starts_with('#')) continue;
    const Role* role = std::ranges::find_if(kRoles, [&](Role r) { return Name(r) == words[0]; });
    const bool ends = words.size() == 2 || (words.size() > 2 && words[2].starts_with('#'));
    if (role == std::end(kRoles) || !ends || !IsToken(words[1])) {
      Refuse(
          "line {} of {} is not `ROLE TOKEN`\n  the role is read, tune or worker, and the token "
          "has 16 to 512 characters",
          number, source);
    }
    if (roles_.emplace(HashOf(words[1]), *role).first->second != *role)
      Refuse("line {} of {} gives a token a second role", number, source);
  }
  if (roles_.empty()) Refuse("{} holds no token", source);
}

void Tokens::Authorize(std::string_view authorization, Role needed) const {
  constexpr std::string_view kScheme = "Bearer ";
  if (!authorization.starts_with(kScheme)) {
    Reject(Code::kUnauthenticated, "it needs a {} token: give --token-file or set $TUNE_TOKEN",
           Name(needed));
  }
  const auto found = roles_.find(HashOf(authorization.substr(kScheme.size())));
  if (found == roles_.end()) Reject(Code::kUnauthenticated, "it does not know this token");
  const Role role = found->second.value_or(needed);
  if (role != needed && !(role == Role::kTune && needed == Role::kRead))
    Reject(Code::kPermissionDenied, "this needs a {} token, not a {} token", Name(needed),
           Name(role));
}

}  // namespace tunesmith
