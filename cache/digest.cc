#include "cache/digest.h"

#include <fmt/format.h>
#include <openssl/evp.h>
#include <openssl/sha.h>

#include "support/error.h"

namespace tunesmith::cache {

Digest::Digest() : context_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
  if (!context_ || EVP_DigestInit_ex(context_.get(), EVP_sha256(), nullptr) == 0)
    Fail(Status::kUnavailable, "OpenSSL offers no SHA-256\n  check its configuration file");
}

void Digest::Add(std::string_view bytes) {
  EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size());
}

std::string Digest::Finish() {
  unsigned char sum[SHA256_DIGEST_LENGTH];
  EVP_DigestFinal_ex(context_.get(), sum, nullptr);
  return fmt::format("{:02x}", fmt::join(sum, ""));
}

std::string DigestOf(const std::vector<std::string>& parts) {
  Digest digest;
  for (const std::string& part : parts) digest.Add(fmt::format("{}:{}", part.size(), part));
  return digest.Finish();
}

}  // namespace tunesmith::cache
