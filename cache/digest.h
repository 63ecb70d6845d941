#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

struct evp_md_ctx_st;

namespace tunesmith::cache {

// SHA-256, so that no model can be made to pass for another.
class Digest {
 public:
  static constexpr size_t kDigits = 64;

  Digest();

  void Add(std::string_view bytes);
  std::string Finish();  // In hexadecimal.

 private:
  std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> context_;
};

// Of a list, in which it matters where one part ends and the next begins.
std::string DigestOf(const std::vector<std::string>& parts);

}  // namespace tunesmith::cache
