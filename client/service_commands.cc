// tune serve, tune credentials and tune workers

#include <csignal>

#include "client/commands.h"
#include "client/remote_measurer.h"
#include "client/table.h"
#include "client/workspace.h"
#include "server/credentials.h"
#include "support/text.h"

namespace tunesmith {

Report ServeCommand(const Options& options) {
  const int64_t trials = Serve(DatabasePath(options), options.serve);
  if (InterruptSignal() == SIGINT) ThrowIfInterrupted();
  return {{{"trials", trials}}, fmt::format("stopped after storing {}\n", Count(trials, "trial"))};
}

Report CredentialsCommand(const Options& options) {
  const std::vector<Path> files = WriteCredentials(options.output, options.hosts);
  const auto file = [&](const char* name) { return ShellWord((options.output / name).string()); };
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
                  Count(std::ssize(files), "file"), Printable(options.output.string()),
                  file("server.crt"), file("server.key"), file("tokens"), server,
                  file("worker.token"), server, file("tune.token"), server, file("read.token"))};
}

Report WorkersCommand(const Options& options) {
  const std::unique_ptr<Connection> server = Connect(options);
  if (!server) Fail(Status::kUsage, "name a server with --server HOST:PORT or $TUNE_SERVER");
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

}  // namespace tunesmith
