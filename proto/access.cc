#include "proto/access.h"

#include <algorithm>
#include <fstream>

#include "support/error.h"
#include "support/quantities.h"
#include "support/subprocess.h"
#include "support/text.h"

namespace tunesmith {
namespace {

constexpr size_t kMaxCredentialBytes = 1 << 20;

std::string FindToken(const std::optional<Path>& file) {
  const std::optional<std::string> text = file ? ReadCredential(*file) : Environment("TUNE_TOKEN");
  if (!text) return "";
  const std::vector<std::string> words = Split(*text, " \t\r\n");
  if (words.size() == 1 && IsToken(words[0])) return words[0];
  // The text is not shown: it may be a secret all the same.
  Fail(Status::kUnavailable,
       "{} does not hold a token\n  a token is one word of 16 to 512 characters, such as the "
       "tune.token that `tune credentials` writes",
       file ? Quoted(file->string()) : "$TUNE_TOKEN");
}

}  // namespace

std::optional<ServerAccess> ResolveAccess(const AccessFlags& flags) {
  const std::optional<std::string> server =
      flags.server ? flags.server : Environment("TUNE_SERVER");
  if (!server) return std::nullopt;
  ServerAccess access{.address = ParseAddress(flags.server ? "--server" : "$TUNE_SERVER", *server)};
  if (flags.wait)
    access.wait_seconds = access.first_wait_seconds = ParseDuration(*flags.wait, "--wait");
  access.token = FindToken(flags.token_file);

  std::optional<Path> ca = flags.tls_ca;
  if (!ca) ca = Environment("TUNE_TLS_CA");
  access.tls = ca || !IsLoopback(access.address);
  if (ca) {
    access.trusted_certificates = ReadCredential(*ca);
    if (access.trusted_certificates.find("-----BEGIN CERTIFICATE-----") == std::string::npos)
      Refuse("{} holds no certificate in PEM form", Quoted(ca->string()));
  }
  return access;
}

// As a stream, since a secret often comes through a pipe.
std::string ReadCredential(const Path& path) {
  std::ifstream file(path, std::ios::binary);
  std::string text(kMaxCredentialBytes, '\0');
  file.read(text.data(), std::ssize(text));
  if (!file.eof()) {
    Refuse("cannot read {}: {}", Quoted(path.string()),
           file.good() ? "it is too large for a credential" : SystemError());
  }
  text.resize(file.gcount());
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  return text.substr(text.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0);
}

bool IsToken(std::string_view text) {
  return text.size() >= 16 && text.size() <= 512 &&
         std::ranges::all_of(text, [](char c) { return c > ' ' && c <= '~'; });
}

}  // namespace tunesmith
