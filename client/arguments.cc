#include <CLI/CLI.hpp>

#include "client/flag_values.h"
#include "client/options.h"
#include "client/subcommands.h"
#include "compiler/library/interface.h"
#include "proto/protocol.h"
#include "runtime/pool.h"
#include "support/subprocess.h"
#include "support/text.h"

namespace tunesmith {
namespace {

// The flags whose text needs more parsing than CLI11 does.
struct Texts {
  std::vector<std::string> shapes;
  std::vector<std::string> dims;
  LeadingSize leading_size = LeadingSize::kUnsaid;
  AccessFlags access;
};

template <typename Set>
CLI::Option* AddText(CLI::App& app, const std::string& name, const std::string& kind,
                     const std::string& help, Set set) {
  const auto take = [=](const std::string& text) {
    if (text.empty()) Fail(Status::kUsage, "{} needs a value", name);
    set(text);
  };
  return app.add_option_function<std::string>(name, take, help)
      ->type_name(kind)
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);
}

template <typename Destination>
CLI::Option* AddPath(CLI::App& app, const std::string& name, const std::string& kind,
                     const std::string& help, Destination& path) {
  return AddText(app, name, kind, help, [&path](const std::string& text) { path = text; });
}

void AddCompilerFlags(CLI::App& app, Options& options, Texts& texts) {
  app.add_option("--shape", texts.shapes, "The shape of an input (repeatable)")
      ->type_name("NAME=1x3x224x224")
      ->allow_extra_args(false);
  app.add_option("--dim", texts.dims, "The size of a named dimension (repeatable)")
      ->type_name("batch=8")
      ->allow_extra_args(false);
  CLI::Option* per_sample = app.add_flag_callback(
      "--per-sample", [&] { texts.leading_size = LeadingSize::kPerSample; },
      "N in place of a leading 1 is a batch: give the results of N separate runs");
  app.add_flag_callback(
         "--whole-input", [&] { texts.leading_size = LeadingSize::kWholeInput; },
         "N in place of a leading 1 is a length, as of time: run once on all N")
      ->excludes(per_sample);
  AddPath(app, "--target", "TARGET", "cpu (this machine), or a name such as cpu:x86-64-v3",
          options.target);
  AddText(app, "--threads", "N", "Threads to run on (default: the usable cores)",
          [&](const std::string& text) {
            options.threads =
                static_cast<int>(ParseCount("--threads", text, 1, runtime::kMaxThreads));
          });
  app.add_flag_callback(
      "--no-winograd", [&] { options.winograd = false; },
      "Convolve only directly, which is slower and rounds less");
  AddPath(app, "--dump-ir", "DIR", "Write every stage of the compilation there",
          options.dump_folder);
}

void AddAccessFlags(CLI::App& app, AccessFlags& access) {
  AddPath(app, "--server", "HOST:PORT",
          "Use a server's database and workers (default: $TUNE_SERVER)", access.server);
  AddPath(app, "--tls-ca", "FILE",
          "The server's certificate, or its issuer's (default: $TUNE_TLS_CA)", access.tls_ca);
  AddPath(app, "--token-file", "FILE", "Holds the token (default: the token in $TUNE_TOKEN)",
          access.token_file);
  AddPath(app, "--wait", "60s", "How long to wait for the server, or for a worker", access.wait);
}

void AddServeFlags(CLI::App& app, ServeOptions& serve) {
  AddText(app, "--listen", "HOST:PORT", "Where to listen (default: 127.0.0.1:7070)",
          [&](const std::string& text) { serve.listen = ParseAddress("--listen", text); });
  AddPath(app, "--tls-cert", "FILE", "The server's certificate chain", serve.tls_certificate);
  AddPath(app, "--tls-key", "FILE", "Its private key", serve.tls_key);
  AddPath(app, "--tokens", "FILE", "Lines of ROLE TOKEN (default: the text of $TUNE_TOKENS)",
          serve.tokens);
  AddText(app, "--metrics", "HOST:PORT", "Serve Prometheus metrics there, over HTTP",
          [&](const std::string& text) { serve.metrics = ParseAddress("--metrics", text); });
  AddText(app, "--lease", "15s", "A worker that is silent for so long loses its job",
          [&](const std::string& text) {
            serve.lease_seconds = ParseDuration(text, "--lease");
            if (serve.lease_seconds < 1) Fail(Status::kUsage, "--lease needs at least 1s");
          });
}

void AddCommandFlags(CLI::App& app, Options& options) {
  switch (options.command) {
    case Command::kTune:
      AddText(app, "--trials", "N", "Trials in all, with those already stored (default: 2000)",
              [&](const std::string& text) {
                options.trials = ParseCount("--trials", text, 0, INT64_MAX);
              });
      AddText(app, "--time", "10m", "Stop searching after this long",
              [&](const std::string& text) { options.seconds = ParseDuration(text); });
      AddText(app, "--seed", "N", "Seeds the search and the test data",
              [&](const std::string& text) {
                options.seed = ParseCount("--seed", text, 0, INT64_MAX);
              });
      AddText(app, "--strategy", "NAME", "evolution (the default), or random as a baseline",
              [&](const std::string& text) {
                if (text != "evolution" && text != "random")
                  Fail(Status::kUsage, "--strategy is {}, and must be evolution or random",
                       Quoted(text));
                options.random_search = text == "random";
              });
      app.add_flag_callback(
          "--no-early-stop", [&] { options.early_stop = false; },
          "Use every trial, even without progress");
      app.add_flag("--send-data", options.send_data,
                   "Let a server and its workers have the real weights and --inputs");
      break;
    case Command::kCompile:
      AddPath(app, "-o,--output", "DIR/x.so", "The library to write; x.h goes beside it",
              options.output)
          ->required();
      AddPath(app, "--name", "PREFIX", "What the library's exports start with (default: model)",
              options.name);
      app.add_flag("--require-tuned", options.require_tuned,
                   "Fail unless every workload has its own record");
      break;
    case Command::kRun:
      AddPath(app, "--inputs", "DIR", "Holds input_N.pb or input_N.npy", options.inputs)
          ->required();
      AddPath(app, "--outputs", "DIR", "Write output_N.pb there", options.outputs);
      app.add_flag("--check", options.check, "Compare with the output_N files beside the inputs");
      break;
    case Command::kBench:
      app.add_flag("--profile", options.profile, "Show the time of each kernel");
      break;
    case Command::kReport:
      AddPath(app, "-o,--output", "FILE", "The HTML page to write", options.output)->required();
      break;
    case Command::kDbMerge:
      app.add_option_function<std::vector<std::string>>(
             "SRC",
             [&](const std::vector<std::string>& paths) {
               options.sources.assign(paths.begin(), paths.end());
             },
             "The databases to add to --db")
          ->type_name("FILE")
          ->required();
      break;
    case Command::kDbImport:
      AddText(app, "FILE", "FILE", "What `tune db export` printed, or - for standard input",
              [&](const std::string& path) { options.sources = {path}; })
          ->required()
          ->multi_option_policy(CLI::MultiOptionPolicy::Throw);
      break;
    case Command::kDbList:
      app.add_flag("--missing", options.missing,
                   "List what builds on a server lacked, the most wanted first");
      break;
    case Command::kServe: AddServeFlags(app, options.serve); break;
    case Command::kCredentials:
      AddPath(app, "DIR", "DIR", "Where to write them", options.output)
          ->required()
          ->multi_option_policy(CLI::MultiOptionPolicy::Throw);
      app.add_option("--host", options.hosts, "A name or address of the server (repeatable)")
          ->type_name("NAME")
          ->required()
          ->allow_extra_args(false);
      break;
    default: break;
  }
  if (options.command == Command::kTune || options.command == Command::kBench ||
      options.command == Command::kReport) {
    AddPath(app, "--inputs", "DIR", "Time the model on these inputs, not on made-up ones",
            options.inputs);
  } else if (options.command == Command::kCompile || options.command == Command::kTasks) {
    AddPath(app, "--inputs", "DIR",
            "Take the shapes, and inputs that must be fixed, from these files", options.inputs);
  }
}

void AddSharedFlags(CLI::App& app, int takes, Options& options, Texts& texts) {
  if (takes & Subcommand::kCompiler) AddCompilerFlags(app, options, texts);
  if (takes & Subcommand::kDatabase) {
    AddPath(app, "--db", "FILE", "The tuning database (default: $TUNE_DB, else ./tune.db)",
            options.database);
  }
  if (takes & Subcommand::kServer) AddAccessFlags(app, texts.access);
  app.add_flag("--json", options.json, "Print the result as one JSON object");
}

void ChooseDatabase(Options& options, const AccessFlags& access, bool takes_server) {
  if (options.database && access.server)
    Fail(Status::kUsage, "--db and --server cannot be used together");
  if (takes_server && !options.database) options.server = ResolveAccess(access);
  if (options.server) return;
  if (access.tls_ca || access.token_file || access.wait)
    Fail(Status::kUsage, "--tls-ca, --token-file and --wait need --server or $TUNE_SERVER");
  if (options.database) return;
  if (const std::optional<std::string> path = Environment("TUNE_DB")) options.database = *path;
}

}  // namespace

std::optional<Options> ParseArguments(int argc, const char* const* argv) {
  std::vector<std::string> arguments(argv + 1, argv + argc);
  if (arguments == std::vector<std::string>{"db", "--help"}) arguments.erase(arguments.begin());
  const Subcommand& subcommand = TakeSubcommand(arguments);
  const bool tunes = subcommand.command == Command::kTune;
  Options options{.command = subcommand.command};
  Texts texts;

  CLI::App app(std::string(subcommand.summary),
               tunes ? "tune" : fmt::format("tune {}", subcommand.name));
  app.footer(HelpFooter(subcommand));
  if (tunes) app.set_version_flag("--version", "tune " + Release());
  if (subcommand.takes & Subcommand::kModel) {
    const bool runs = options.command == Command::kRun || options.command == Command::kBench;
    AddPath(app, "MODEL", "FILE", runs ? "An ONNX model or a compiled library" : "An ONNX model",
            options.model)
        ->required()
        ->multi_option_policy(CLI::MultiOptionPolicy::Throw);
  }
  AddCommandFlags(app, options);
  AddSharedFlags(app, subcommand.takes, options, texts);
  try {
    app.parse(std::vector(arguments.rbegin(), arguments.rend()));
  } catch (const CLI::ParseError& error) {
    if (error.get_exit_code() != 0)
      Fail(Status::kUsage, "{}\n  see `{} --help`", Printable(error.what()), app.get_name());
    app.exit(error);
    return std::nullopt;
  }

  options.shapes = ParseShapeFlags(texts.shapes, texts.dims);
  options.shapes.leading_size = texts.leading_size;
  CheckPrefix(options.name);
  ChooseDatabase(options, texts.access, subcommand.takes & Subcommand::kServer);
  return options;
}

}  // namespace tunesmith
