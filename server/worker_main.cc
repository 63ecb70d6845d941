// tune-worker runs candidates, and so links neither LLVM nor any operator.

#include <CLI/CLI.hpp>
#include <csignal>
#include <cstdio>

#include "measure/child.h"
#include "measure/local_measurer.h"
#include "server/log.h"
#include "server/worker.h"
#include "server/worker_hardware.h"
#include "support/quantities.h"
#include "support/text.h"

namespace tunesmith {
namespace {

struct Flags {
  AccessFlags access = {.wait = "10m"};
  std::string target = "cpu";
  std::optional<std::string> threads;
  std::optional<std::string> device;
};

// Nothing if the command line asked only for help or the version, which has then been printed.
std::optional<Flags> ParseFlags(int argc, const char* const* argv) {
  Flags flags;
  CLI::App app("Measure a Tunesmith server's jobs on this machine", "tune-worker");
  app.set_version_flag("--version", "tune-worker " + Release());
  app.footer("Examples:\n  tune-worker --server localhost:7070");
  const auto add = [&](const char* name, const char* kind, const char* help, auto& value) {
    app.add_option_function<std::string>(
           name, [&value](const std::string& text) { value = text; }, help)
        ->type_name(kind)
        ->take_last();
  };
  add("--server", "HOST:PORT", "The server (default: $TUNE_SERVER)", flags.access.server);
  add("--tls-ca", "FILE", "The server's certificate, or its issuer's (default: $TUNE_TLS_CA)",
      flags.access.tls_ca);
  add("--token-file", "FILE", "Holds a worker token (default: the token in $TUNE_TOKEN)",
      flags.access.token_file);
  add("--wait", "10m", "How long to try to reach the server (default: 10m)", flags.access.wait);
  add("--target", "TARGET", "cpu, a level to offer it as, such as cpu:x86-64-v3, or cuda",
      flags.target);
  add("--device", "N", "With --target cuda, the GPU to offer (default: 0)", flags.device);
  add("--threads", "N", "The threads to offer (default: the usable cores)", flags.threads);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    if (error.get_exit_code() != 0)
      Fail(Status::kUsage, "{}\n  see `tune-worker --help`", Printable(error.what()));
    app.exit(error);
    return std::nullopt;
  }
  return flags;
}

std::unique_ptr<Measurer> StartMeasurer(std::optional<int> gpu, const Pulse& pulse) {
  auto measurer = std::make_unique<LocalMeasurer>(
      LocalMeasurer::Options{.require_sandbox = true, .gpu = gpu, .pulse = pulse});
  measurer->Start();
  return measurer;
}

void RunWorker(const Flags& flags) {
  std::optional<int> threads;
  if (flags.threads) threads = ParseCount("--threads", *flags.threads, 1, kMaxJobThreads);
  std::optional<int> device;
  if (flags.device) device = ParseCount("--device", *flags.device, 0, INT_MAX);
  const std::optional<int> gpu = ChooseGpu(flags.target, device);
  const WorkerIdentity identity{.id = NewId(),
                                .name = ProcessName(),
                                .hardware = DescribeHardware(flags.target, gpu, threads),
                                .device = DeviceModel(gpu),
                                .release = Release()};
  const std::optional<ServerAccess> access = ResolveAccess(flags.access);
  if (!access) Fail(Status::kUsage, "name a server with --server HOST:PORT or $TUNE_SERVER");

  CatchInterrupts();
  // A lost log or a file size limit then fails a write, and does not end the process.
  for (const int ignored : {SIGPIPE, SIGXFSZ}) std::signal(ignored, SIG_IGN);
  Work(
      *access, identity, std::bind_front(StartMeasurer, gpu), [] { return InterruptSignal() != 0; },
      Log);
  Log("stopped");
}

Status Main(int argc, const char* const* argv) try {
  const std::string_view first = argc > 2 ? argv[1] : "";
  if (first == kChildFlag || first == kTrustingChildFlag) {
    const auto gpu = static_cast<int>(ParseInteger(argv[2]).value_or(-1));
    ServeParent(first == kTrustingChildFlag, gpu >= 0 ? std::optional(gpu) : std::nullopt,
                {argv + 3, argv + argc});
  } else if (const std::optional<Flags> flags = ParseFlags(argc, argv)) {
    RunWorker(*flags);
  }
  return InterruptSignal() == SIGINT ? Status::kInterrupted : Status::kOk;
} catch (const UserError& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return error.status();
} catch (const std::exception& error) {
  std::fprintf(stderr, "error: internal error: %s\n  this is a bug in Tunesmith\n", error.what());
  return Status::kInternal;
}

}  // namespace
}  // namespace tunesmith

int main(int argc, char** argv) { return static_cast<int>(tunesmith::Main(argc, argv)); }
