#include "proto/sha256.h"

#include <fmt/format.h>
#include <openssl/evp.h>

#include <array>

#include "support/error.h"

namespace tunesmith {

Sha256::Sha256() : context_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
  Check(context_ && EVP_DigestInit(context_.get(), EVP_sha256()) == 1, "OpenSSL has no SHA-256");
}

Sha256& Sha256::Add(std::string_view bytes) {
  EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size());
  return *this;
}

std::string Sha256::Finish() {
  std::array<unsigned char, 32> digest{};
  EVP_DigestFinal(context_.get(), digest.data(), nullptr);
  return fmt::format("{:02x}", fmt::join(digest, ""));
}

}  // namespace tunesmith
