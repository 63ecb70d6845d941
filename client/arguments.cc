#include <CLI/CLI.hpp>

#include "client/flag_values.h"
#include "client/options.h"
#include "compiler/library/interface.h"
#include "runtime/pool.h"
#include "support/text.h"

namespace tunesmith {
namespace {

// The flags whose text needs more parsing than CLI11 does.
struct Texts {
  std::vector<std::string> shapes;
  std::vector<std::string> dims;
  std::optional<std::string> server;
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

void AddSharedFlags(CLI::App& app, Options& options, Texts& texts) {
  app.add_option("--shape", texts.shapes, "The shape of an input (repeatable)")
      ->type_name("NAME=1x3x224x224")
      ->allow_extra_args(false);
  app.add_option("--dim", texts.dims, "The size of a named dimension (repeatable)")
      ->type_name("batch=8")
      ->allow_extra_args(false);
  AddPath(app, "--target", "TARGET", "cpu (this machine), or a name such as cpu:x86-64-v3",
          options.target);
  AddText(app, "--threads", "N", "Threads to run on (default: the usable cores)",
          [&](const std::string& text) {
            options.threads =
                static_cast<int>(ParseCount("--threads", text, 1, runtime::kMaxThreads));
          });
  AddPath(app, "--db", "FILE", "The tuning database (default: $TUNE_DB, else ./tune.db)",
          options.database);
  AddPath(app, "--server", "HOST:PORT", "", texts.server)->group("");
  AddPath(app, "--dump-ir", "DIR", "Write every stage of the compilation there",
          options.dump_folder);
  app.add_flag("--json", options.json, "Print the result as one JSON object");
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
      app.add_flag_callback(
          "--no-early-stop", [&] { options.early_stop = false; },
          "Use every trial, even without progress");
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
    default: break;
  }
  if (options.command == Command::kTune || options.command == Command::kBench) {
    AddPath(app, "--inputs", "DIR", "Time the model on these inputs, not on made-up ones",
            options.inputs);
  } else if (options.command == Command::kCompile || options.command == Command::kTasks) {
    AddPath(app, "--inputs", "DIR",
            "Take the shapes, and inputs that must be fixed, from these files", options.inputs);
  }
}

struct Subcommand {
  std::string_view name;
  Command command;
  std::string_view summary;
};
constexpr Subcommand kTune = {"", Command::kTune,
                              "Search, measure and store the schedules of a model's workloads"};
constexpr Subcommand kSubcommands[] = {
    {"tasks", Command::kTasks, "List a model's inputs and workloads, and what the database holds"},
    {"compile", Command::kCompile, "Write a model's native library and header"},
    {"run", Command::kRun, "Run a model or a compiled library on tensor files"},
    {"bench", Command::kBench, "Measure the latency of a model or a compiled library"},
    {"doctor", Command::kDoctor, "Show the hardware and tools found, and try one kernel"},
};

// Takes the command's name out of the arguments. Without one, the command is `tune MODEL`.
const Subcommand& TakeSubcommand(std::vector<std::string>& arguments) {
  for (auto word = arguments.begin(); word != arguments.end(); ++word) {
    const auto* found = std::ranges::find(kSubcommands, *word, &Subcommand::name);
    if (found != std::end(kSubcommands)) {
      arguments.erase(word);
      return *found;
    }
    // Shared flags may come first, and all but one of them take a value.
    if (!word->starts_with("--")) break;
    if (*word != "--json" && word->find('=') == std::string::npos && word + 1 != arguments.end())
      ++word;
  }
  return kTune;
}

std::string CommandList() {
  std::string list = "Other commands (see `tune COMMAND --help`):";
  for (const Subcommand& command : kSubcommands)
    list += fmt::format("\n  {:<9}{}", command.name, command.summary);
  return list;
}

std::optional<std::string> Environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr && *value != '\0' ? std::optional<std::string>(value) : std::nullopt;
}

void ChooseDatabase(Options& options, std::optional<std::string> server) {
  if (options.database && server) Fail(Status::kUsage, "--db and --server cannot be used together");
  if (options.database) return;
  if (!server) server = Environment("TUNE_SERVER");
  if (server) {
    Fail(Status::kUnavailable,
         "cannot use server {}: this version works only locally\n  name a database with --db",
         Quoted(*server));
  }
  if (const std::optional<std::string> path = Environment("TUNE_DB")) options.database = *path;
}

}  // namespace

std::optional<Options> ParseArguments(int argc, const char* const* argv) {
  std::vector<std::string> arguments(argv + 1, argv + argc);
  const Subcommand& subcommand = TakeSubcommand(arguments);
  const bool tunes = subcommand.command == Command::kTune;
  Options options{.command = subcommand.command};
  Texts texts;

  CLI::App app(std::string(subcommand.summary),
               tunes ? "tune" : fmt::format("tune {}", subcommand.name));
  if (tunes) app.footer(CommandList())->set_version_flag("--version", "tune " TUNESMITH_VERSION);
  if (options.command != Command::kDoctor) {
    const bool runs = options.command == Command::kRun || options.command == Command::kBench;
    AddPath(app, "MODEL", "FILE", runs ? "An ONNX model or a compiled library" : "An ONNX model",
            options.model)
        ->required()
        ->multi_option_policy(CLI::MultiOptionPolicy::Throw);
  }
  AddCommandFlags(app, options);
  AddSharedFlags(app, options, texts);
  try {
    app.parse(std::vector(arguments.rbegin(), arguments.rend()));
  } catch (const CLI::ParseError& error) {
    if (error.get_exit_code() != 0)
      Fail(Status::kUsage, "{}\n  see `{} --help`", Printable(error.what()), app.get_name());
    app.exit(error);
    return std::nullopt;
  }

  options.shapes = ParseShapeFlags(texts.shapes, texts.dims);
  CheckPrefix(options.name);
  ChooseDatabase(options, texts.server);
  return options;
}

}  // namespace tunesmith
