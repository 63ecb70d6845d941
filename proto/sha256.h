#pragma once

#include <memory>
#include <string>
#include <string_view>

struct evp_md_ctx_st;

namespace tunesmith {

class Sha256 {
 public:
  Sha256();

  Sha256& Add(std::string_view bytes);
  std::string Finish();  // In lower-case hexadecimal.

 private:
  std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> context_;
};

}  // namespace tunesmith
