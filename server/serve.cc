#include "server/serve.h"

#include <malloc.h>
#include <netdb.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include <csignal>
#include <thread>

#include "proto/access.h"
#include "proto/own_server.h"
#include "server/endpoint.h"
#include "server/log.h"
#include "support/interrupt.h"
#include "support/subprocess.h"
#include "support/text.h"

namespace tunesmith {
namespace {

constexpr double kTickSeconds = 0.05;
// Within the 30 s that Kubernetes and Slurm leave between SIGTERM and SIGKILL.
constexpr double kDrainSeconds = 20;

std::optional<Tokens> ReadTokens(const std::optional<Path>& file) {
  if (file) return Tokens(ReadCredential(*file), Quoted(file->string()));
  const std::optional<std::string> text = Environment("TUNE_TOKENS");
  return text ? std::optional(Tokens(*text, "$TUNE_TOKENS")) : std::nullopt;
}

void ExpectSafe(const ServeOptions& options, bool has_tokens) {
  if (options.tls_certificate.has_value() != options.tls_key.has_value())
    Fail(Status::kUsage, "--tls-cert and --tls-key go together");
  if (IsLoopback(options.listen) || (options.tls_certificate && has_tokens)) return;
  Fail(Status::kUsage,
       "listening on {} needs TLS and tokens, since workers run the code that clients send\n"
       "  make both:  tune credentials DIR --host NAME\n"
       "  then add:   --tls-cert DIR/server.crt --tls-key DIR/server.key --tokens DIR/tokens",
       ToString(options.listen));
}

// gRPC does not say why it cannot listen, and is content with some of a name's addresses, which
// would let two servers answer to one name.
void ExpectFree(const Address& address) {
  const auto fail = [&](std::string_view cause) {
    Fail(Status::kUnavailable, "cannot listen on {}: {}", ToString(address), cause);
  };
  const addrinfo wanted{.ai_socktype = SOCK_STREAM};
  addrinfo* first = nullptr;
  const std::string port = std::to_string(address.port);
  if (const int error = getaddrinfo(address.host.c_str(), port.c_str(), &wanted, &first))
    fail(gai_strerror(error));
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(first, freeaddrinfo);

  bool any = false;
  std::string cause;
  for (const addrinfo* each = first; each != nullptr; each = each->ai_next) {
    const Descriptor probe(socket(each->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
    const int on = 1;
    setsockopt(probe.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on));
    if (bind(probe.get(), each->ai_addr, each->ai_addrlen) == 0) {
      any = true;
    } else if (errno == EADDRINUSE) {
      fail("the port is in use\n  stop the other server, or choose another port");
    } else {
      cause = SystemError();
    }
  }
  if (!any) fail(cause);
}

// Each worker has a socket, and the usual soft limit is 1,024.
void AllowAllDescriptors() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

void Tick(Fleet& fleet) {
  std::this_thread::sleep_for(std::chrono::duration<double>(kTickSeconds));
  fleet.Tick(kTickSeconds);
}

}  // namespace

int64_t Serve(const Path& database, const ServeOptions& options, const RenderFleet& render) {
  const std::optional<Tokens> given = ReadTokens(options.tokens);
  ExpectSafe(options, given.has_value());
  std::optional<TlsIdentity> tls;
  if (options.tls_certificate) tls = ReadTlsIdentity(*options.tls_certificate, *options.tls_key);
  ExpectFree(options.listen);
  if (options.metrics) ExpectFree(*options.metrics);
  const Tokens tokens = given ? *given : Tokens(EnsureOwnToken());
  AllowAllDescriptors();
  std::signal(SIGPIPE, SIG_IGN);
  // Jobs pass between hundreds of threads. Each of malloc's arenas, eight to a core, would grow to
  // hold them.
  mallopt(M_ARENA_MAX, 2);

  Fleet::Limits limits;
  limits.lease_seconds = options.lease_seconds.value_or(limits.lease_seconds);
  Hub hub{.store = SharedStore(database), .fleet = Fleet(limits, Log), .files = FileCache()};
  Metrics metrics(hub);
  {
    Endpoint endpoint(options.listen, tls, tokens, hub, metrics);
    std::optional<Site> site;
    if (options.metrics) {
      site.emplace(*options.metrics, hub, metrics, tokens, !given, render);
      Log(fmt::format("metrics at http://{0}/metrics, and the fleet at http://{0}/",
                      ToString(Address{options.metrics->host, site->port()})));
    }
    Log(fmt::format("listening on {} with {}, {} TLS, with {}",
                    ToString(Address{options.listen.host, endpoint.port()}),
                    Quoted(database.string()), tls ? "with" : "without",
                    given ? "tokens" : "the token in " + Quoted(OwnTokenPath().string())));
    while (InterruptSignal() == 0) Tick(hub.fleet);

    Log("stopping once the running jobs have been collected");
    endpoint.AnnounceStop();
    hub.fleet.Drain();
    for (double waited = 0; waited < kDrainSeconds && !hub.fleet.drained(); waited += kTickSeconds)
      Tick(hub.fleet);
  }
  return hub.trials_added;
}

}  // namespace tunesmith
