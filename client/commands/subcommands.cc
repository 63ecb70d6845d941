#include "client/commands/subcommands.h"

#include <algorithm>

#include "support/error.h"
#include "support/text.h"

namespace tunesmith {
namespace {

constexpr Subcommand kTune = {
    "", TuneCommand, "Search, measure and store the schedules of workloads",
    "tune model.onnx\n"
    "tune model.onnx --dim batch=8 --threads 4 --time 10m --db model.db\n"
    "tune a.onnx b.onnx --target cpu:znver3 --target cuda --server localhost:7070\n"
    "tune --workload 'dense 128x768x3072' --source\n"
    "tune --missing --watch --server localhost:7070"};

constexpr Subcommand kSubcommands[] = {
    {"tasks", TasksCommand, "List a model's inputs and workloads, and what the database holds",
     "tune tasks model.onnx --shape image=1x3x224x224"},
    {"compile", CompileCommand, "Write a model's native library and header",
     "tune compile model.onnx --require-tuned -o out/model.so\n"
     "tune compile model.onnx --target cpu:neoverse-n1 --threads 4 --name net -o arm/net.so"},
    {"cache", CacheCommand, "Compile a model into the cache that sessions load from",
     "tune cache model.onnx"},
    {"run", RunCommand, "Run a model or a compiled library on tensor files",
     "tune run out/model.so --inputs test_data_set_0 --check\n"
     "tune run model.onnx --inputs test_data_set_0 --outputs results"},
    {"bench", BenchCommand, "Measure the latency of a model or a compiled library",
     "tune bench out/model.so --profile"},
    {"report", ReportCommand, "Write an HTML page on a model's time and its tuning",
     "tune report model.onnx -o report.html"},
    {"partition", PartitionCommand, "Divide a model between Tunesmith and ONNX Runtime",
     "tune partition model.onnx"},
    {"db list", DbListCommand, "List what the database holds, or lacks",
     "tune db list --db model.db\n"
     "tune db list --missing --server localhost:7070"},
    {"db merge", DbMergeCommand, "Add other databases to the database",
     "tune db merge laptop.db ci.db --db team.db"},
    {"db export", DbExportCommand, "Print the database as JSON Lines",
     "tune db export --db team.db > team.jsonl"},
    {"db import", DbImportCommand, "Add JSON Lines to the database",
     "tune db import team.jsonl --db copy.db\n"
     "tune db export --server localhost:7070 | tune db import - --db copy.db"},
    {"db prune", DbPruneCommand, "Delete the trials that lost, and shrink the file",
     "tune db prune --db model.db"},
    {"db check", DbCheckCommand, "Check the database for damage", "tune db check --db team.db"},
    {"serve", ServeCommand, "Share a database, and pass clients' jobs to workers",
     "tune serve --db team.db"},
    {"credentials", CredentialsCommand, "Make a server's TLS certificate and tokens",
     "tune credentials keys --host tuning.example"},
    {"workers", WorkersCommand, "List a server's workers, and what they are doing",
     "tune workers --server localhost:7070"},
    {"doctor", DoctorCommand, "Show the hardware and tools found, and try one kernel",
     "tune doctor"},
};

// Those whose names start with `group`, a line for each.
std::string ListCommands(std::string_view group) {
  std::string list;
  for (const Subcommand& command : kSubcommands) {
    if (command.name.starts_with(group))
      list += fmt::format("\n  {:<13}{}", command.name, command.summary);
  }
  return list;
}

}  // namespace

const Subcommand& TakeSubcommand(std::vector<std::string>& arguments) {
  if (arguments == std::vector<std::string>{"db", "--help"}) arguments.erase(arguments.begin());
  for (auto word = arguments.begin(); word != arguments.end(); ++word) {
    const bool in_group = *word == "db";
    const auto end = word + (in_group && word + 1 != arguments.end() ? 2 : 1);
    const auto* found =
        std::ranges::find(kSubcommands, Join(std::vector(word, end), " "), &Subcommand::name);
    if (found != std::end(kSubcommands)) {
      arguments.erase(word, end);
      return *found;
    }
    if (in_group) Fail(Status::kUsage, "`tune db` needs a command:{}", ListCommands("db "));
    // Shared flags may come first, and all but one of them take a value.
    constexpr std::string_view kOwnSwitches[] = {"--missing", "--watch", "--retry", "--source"};
    if (!word->starts_with("--") || std::ranges::count(kOwnSwitches, *word) > 0) break;
    if (*word != "--json" && word->find('=') == std::string::npos && word + 1 != arguments.end())
      ++word;
  }
  return kTune;
}

std::string HelpFooter(const Subcommand& subcommand) {
  const std::string examples = "Examples:\n  " + Join(Split(subcommand.examples, "\n"), "\n  ");
  if (!subcommand.name.empty()) return examples;
  return fmt::format("{}\n\nOther commands (see `tune COMMAND --help`):{}", examples,
                     ListCommands(""));
}

}  // namespace tunesmith
