#include "server/credentials.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <openssl/pem.h>
#include <openssl/rand.h>
#include <openssl/x509v3.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <memory>
#include <set>

#include "proto/access.h"
#include "proto/own_server.h"
#include "server/tokens.h"
#include "support/error.h"
#include "support/text.h"

namespace tunesmith {
namespace {

constexpr long kDay = 24L * 60 * 60;
constexpr long kLifetime = 10L * 365 * kDay;

template <typename T, typename Free>
std::unique_ptr<T, Free> Own(T* object, Free free) {
  return {object, free};
}

void Succeeds(bool it_does) { Check(it_does, "OpenSSL failed"); }

std::string RandomHexadecimal() {
  std::array<unsigned char, 24> bytes{};
  Succeeds(RAND_bytes(bytes.data(), bytes.size()) == 1);
  return fmt::format("{:02x}", fmt::join(bytes, ""));
}

template <typename Write>
std::string Pem(Write write) {
  const auto buffer = Own(BIO_new(BIO_s_mem()), BIO_free);
  Succeeds(write(buffer.get()) == 1);
  char* text = nullptr;
  const long size = BIO_get_mem_data(buffer.get(), &text);
  return {text, static_cast<size_t>(size)};
}

void AddExtension(X509* certificate, int kind, const std::string& value) {
  const auto extension =
      Own(X509V3_EXT_conf_nid(nullptr, nullptr, kind, value.c_str()), X509_EXTENSION_free);
  Succeeds(extension && X509_add_ext(certificate, extension.get(), -1) == 1);
}

// It is no authority, so whoever trusts it trusts this one server and nothing else.
TlsIdentity SelfSigned(const std::set<std::string>& hosts) {
  const auto key = Own(EVP_EC_gen("P-256"), EVP_PKEY_free);
  const auto owner = Own(X509_new(), X509_free);
  X509* certificate = owner.get();
  Succeeds(key && owner);
  X509_set_version(certificate, X509_VERSION_3);
  ASN1_INTEGER_set(X509_get_serialNumber(certificate), 1);
  X509_gmtime_adj(X509_getm_notBefore(certificate), -kDay);  // For clocks that are behind.
  X509_gmtime_adj(X509_getm_notAfter(certificate), kLifetime);
  X509_set_pubkey(certificate, key.get());

  // A name of its own lets it stand in one file with the certificate that it replaces.
  const std::string subject = "Tunesmith " + RandomHexadecimal().substr(0, 16);
  X509_NAME* name = X509_get_subject_name(certificate);
  X509_NAME_add_entry_by_NID(name, NID_commonName, MBSTRING_ASC,
                             reinterpret_cast<const unsigned char*>(subject.c_str()), -1, -1, 0);
  X509_set_issuer_name(certificate, name);

  std::vector<std::string> names;
  for (const std::string& host : hosts)
    names.push_back((IsIpAddress(host) ? "IP:" : "DNS:") + host);
  AddExtension(certificate, NID_subject_alt_name, Join(names, ","));
  AddExtension(certificate, NID_basic_constraints, "critical,CA:FALSE");
  AddExtension(certificate, NID_ext_key_usage, "serverAuth");
  Succeeds(X509_sign(certificate, key.get(), EVP_sha256()) > 0);
  return {Pem([&](BIO* out) { return PEM_write_bio_X509(out, certificate); }), Pem([&](BIO* out) {
            return PEM_write_bio_PrivateKey(out, key.get(), nullptr, nullptr, 0, nullptr, nullptr);
          })};
}

struct NewFile {
  std::string name;
  std::string text;
  mode_t mode = 0600;
};

// All or none. A secret has its mode from the start.
std::vector<Path> Create(const Path& folder, const std::vector<NewFile>& files) {
  std::error_code ignored;
  create_directories(folder, ignored);
  std::vector<Path> created;
  for (const auto& [name, text, mode] : files) {
    const Path path = folder / name;
    const Descriptor file(open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode));
    if (file.get() >= 0) created.push_back(path);
    if (file.get() >= 0 && write(file.get(), text.data(), text.size()) == text.size()) continue;
    const std::string cause = errno == EEXIST
                                  ? "it exists, and a fleet may depend on it\n  name a new folder"
                                  : SystemError();
    for (const Path& made : created) remove(made, ignored);
    Refuse("cannot write {}: {}", Quoted(path.string()), cause);
  }
  return created;
}

}  // namespace

TlsIdentity ReadTlsIdentity(const Path& certificate, const Path& key) {
  TlsIdentity identity{ReadCredential(certificate), ReadCredential(key)};
  const auto parse = [](const std::string& text, auto read) {
    const auto buffer = Own(BIO_new_mem_buf(text.data(), static_cast<int>(text.size())), BIO_free);
    // With an empty password, OpenSSL does not ask the terminal for one.
    return read(buffer.get(), nullptr, nullptr, const_cast<char*>(""));
  };
  const auto leaf = Own(parse(identity.certificate, PEM_read_bio_X509), X509_free);
  const auto secret = Own(parse(identity.key, PEM_read_bio_PrivateKey), EVP_PKEY_free);
  if (!leaf) Refuse("{} holds no certificate in PEM form", Quoted(certificate.string()));
  if (!secret) Refuse("{} holds no unencrypted private key in PEM form", Quoted(key.string()));
  if (X509_check_private_key(leaf.get(), secret.get()) != 1)
    Refuse("{} is not the key of {}", Quoted(key.string()), Quoted(certificate.string()));
  if (X509_cmp_current_time(X509_get0_notAfter(leaf.get())) <= 0)
    Refuse("the certificate {} has expired", Quoted(certificate.string()));
  return identity;
}

std::vector<Path> WriteCredentials(const Path& folder, std::vector<std::string> hosts) {
  for (const std::string& host : hosts) {
    if (!IsHostName(host) && !IsIpAddress(host))
      Fail(Status::kUsage, "--host needs a name or an address without a port, not {}",
           Quoted(host));
  }
  hosts.insert(hosts.end(), {"localhost", "127.0.0.1", "::1"});
  const TlsIdentity identity = SelfSigned({hosts.begin(), hosts.end()});
  std::vector<NewFile> files = {{"server.crt", identity.certificate, 0644},
                                {"server.key", identity.key}};
  std::string table = "# ROLE TOKEN\n";
  for (const Role role : kRoles) {
    const std::string token = RandomHexadecimal();
    files.push_back({fmt::format("{}.token", Name(role)), token + "\n"});
    table += fmt::format("{} {}\n", Name(role), token);
  }
  files.push_back({"tokens", table});
  return Create(folder, files);
}

std::string EnsureOwnToken() {
  if (std::string token = ReadOwnToken(); !token.empty()) return token;
  const Path path = OwnTokenPath();
  mkdir(path.parent_path().c_str(), 0700);
  // It appears whole. Of two servers that start together, both take the token of the first.
  std::string draft = path.string() + "-XXXXXX";
  const Descriptor file(mkostemp(draft.data(), O_CLOEXEC));
  const std::string line = RandomHexadecimal() + "\n";
  const bool made = file.get() >= 0 && write(file.get(), line.data(), line.size()) == line.size() &&
                    fsync(file.get()) == 0 && link(draft.c_str(), path.c_str()) == 0;
  const std::string cause = made ? "it has gone" : SystemError();
  if (file.get() >= 0) unlink(draft.c_str());
  if (std::string token = ReadOwnToken(); !token.empty()) return token;
  Refuse("cannot keep a token in {}: {}\n  set $HOME to a folder of yours, or give --tokens",
         Quoted(path.string()), cause);
}

}  // namespace tunesmith
