#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

namespace tunesmith {

enum class Role : uint8_t { kRead, kTune, kWorker };

constexpr Role kRoles[] = {Role::kRead, Role::kTune, Role::kWorker};
std::string_view Name(Role role);

// Who may do what. Without any token, anyone may do anything.
class Tokens {
 public:
  Tokens() = default;

  // Lines of "ROLE TOKEN", blank lines and # comments. `source` names the text in a refusal.
  Tokens(std::string_view text, std::string_view source);

  bool empty() const { return roles_.empty(); }

  // Throws an RpcError unless the value of a call's "authorization" holds a token for `needed`.
  void Authorize(std::string_view authorization, Role needed) const;

 private:
  // By the hash of the token, so that the time that a lookup takes gives nothing away.
  std::map<std::string, Role> roles_;
};

}  // namespace tunesmith
