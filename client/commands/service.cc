// tune serve, tune credentials and tune workers

#include <csignal>

#include "client/commands/commands.h"
#include "client/output/table.h"
#include "client/remote/measurer.h"
#include "client/report/fleet_page.h"
#include "client/workspace.h"
#include "server/credentials.h"
#include "server/serve.h"
#include "support/quantities.h"
#include "support/text.h"

namespace tunesmith {
namespace {

struct ServiceOptions : ServeOptions {
  DatabaseFile database;

  void Declare(Flags& flags) {
    flags.Value({"--listen", "HOST:PORT", "Where to listen (default: 127.0.0.1:7070)"},
                [this](const std::string& text) { listen = ParseAddress("--listen", text); });
    flags.Store({"--tls-cert", "FILE", "The server's certificate chain"}, tls_certificate);
    flags.Store({"--tls-key", "FILE", "Its private key"}, tls_key);
    flags.Store({"--tokens", "FILE", "Lines of ROLE TOKEN (default: the text of $TUNE_TOKENS)"},
                tokens);
    flags.Value(
        {"--metrics", "HOST:PORT", "Serve Prometheus metrics and a page of the fleet there"},
        [this](const std::string& text) { metrics = ParseAddress("--metrics", text); });
    flags.Value({"--lease", "15s", "A worker that is silent for so long loses its job"},
                [this](const std::string& text) {
                  lease_seconds = ParseDuration(text, "--lease");
                  if (lease_seconds < 1) Fail(Status::kUsage, "--lease needs at least 1s");
                });
    database.Declare(flags);
  }
};

struct CredentialsOptions {
  Path folder;
  std::vector<std::string> hosts;

  void Declare(Flags& flags) {
    flags.Store({"DIR", "DIR", "Where to write them"}, folder);
    flags.Repeatable({"--host", "NAME", "A name or address of the server (repeatable)", true},
                     hosts);
  }
};

Report RunServer(const ServiceOptions& options) {
  const int64_t trials =
      Serve(options.database.path(), options, [](const FleetView& view, bool may_sign_in) {
        return FleetPage(view, may_sign_in).source();
      });
  if (InterruptSignal() == SIGINT) ThrowIfInterrupted();
  return {{{"trials", trials}}, fmt::format("stopped after storing {}\n", Count(trials, "trial"))};
}

Report MakeCredentials(const CredentialsOptions& options) {
  const std::vector<Path> files = WriteCredentials(options.folder, options.hosts);
  const auto file = [&](const char* name) { return ShellWord((options.folder / name).string()); };
  const std::string server =
      fmt::format("--server {} --tls-ca {}", ShellWord(ToString(Address{options.hosts[0], 7070})),
                  file("server.crt"));
  return {
      {{"files", files}},
      fmt::format("wrote {} to {}\n\n"
                  "server:  tune serve --listen 0.0.0.0:7070 --tls-cert {} --tls-key {} "
                  "--tokens {}\n"
                  "workers: tune-worker {} --token-file {}\n"
                  "tuning:  tune MODEL {} --token-file {}\n"
                  "builds:  tune compile MODEL -o model.so {} --token-file {}\n",
                  Count(std::ssize(files), "file"), Printable(options.folder.string()),
                  file("server.crt"), file("server.key"), file("tokens"), server,
                  file("worker.token"), server, file("tune.token"), server, file("read.token"))};
}

Report ShowWorkers(const ServerOptions& options) {
  const std::unique_ptr<Connection> server = Connect(options.access);
  Json list = Json::array();
  Table table = {{"worker", "version", "jobs", "working for", "hardware"}};
  for (const auto& [worker, client, jobs_done] : ListWorkers(*server)) {
    list.push_back({{"name", worker.name},
                    {"target", worker.hardware.target},
                    {"threads", worker.hardware.threads},
                    {"device", worker.device},
                    {"version", worker.release},
                    {"jobs", jobs_done},
                    {"client", client.empty() ? Json() : Json(client)}});
    table.push_back({worker.name, worker.release, std::to_string(jobs_done),
                     client.empty() ? "-" : Printable(client),
                     fmt::format("{} ({})", Describe(worker.hardware), worker.device)});
  }
  return {{{"workers", list}}, list.empty() ? "no worker is connected\n" : FormatTable(table)};
}

}  // namespace

Action ServeCommand(Flags& flags) { return WithOptions(flags, RunServer); }
Action CredentialsCommand(Flags& flags) { return WithOptions(flags, MakeCredentials); }
Action WorkersCommand(Flags& flags) { return WithOptions(flags, ShowWorkers); }

}  // namespace tunesmith
