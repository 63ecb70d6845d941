#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

namespace tunesmith {

enum class Role : uint8_t { kRead, kTune, kWorker };

constexpr Role kRoles[] = {Role::kRead, Role::kTune, Role::kWorker};
std::string_view Name(Role role);

// Who may do what.
class Tokens {
 public:
  // One token that has every role.
  explicit Tokens(std::string_view token);

  // Lines of "ROLE TOKEN", blank lines and # comments. `source` names the text in a refusal.
  Tokens(std::string_view text, std::string_view source);

  // Throws an RpcError unless the value of a call's "authorization" holds a token for `needed`.
  void Authorize(std::string_view authorization, Role needed) const;

 private:
  // By the hash of the token, so that the time that a lookup takes gives nothing away.
  std::map<std::string, std::optional<Role>> roles_;  // Nothing stands for every role.
};

}  // namespace tunesmith
