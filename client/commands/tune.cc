// tune MODEL..., tune --workload and tune --missing

#include "client/commands/commands.h"
#include "client/tuning/options.h"
#include "support/quantities.h"
#include "support/text.h"

namespace tunesmith {
namespace {

constexpr const char* kModelFlags[] = {"--inputs",     "--shape",       "--dim",
                                       "--per-sample", "--whole-input", "--no-winograd",
                                       "--precision",  "--dump-ir",     "--send-data"};

Strategy ParseStrategy(const std::string& text) {
  if (text != "evolution" && text != "random")
    Fail(Status::kUsage, "--strategy is {}, and must be evolution or random", Quoted(text));
  return text == "random" ? Strategy::kRandom : Strategy::kEvolution;
}

struct TuneFlags : TuneOptions {
  bool missing = false;

  void Declare(Flags& flags) {
    flags.Version("tune " + Release());
    flags.Arguments({"MODEL", "FILE", "ONNX models, which share the budget"}, models);
    flags.Repeatable(
        {"--workload", "KEY", "Tune this key or short form, with no model (repeatable)"},
        workloads);
    flags.Switch("--source", "Print the code of each --workload's winner", source);
    flags.Switch("--missing", "Tune what builds lacked, with no model", missing);
    flags.Switch("--watch", "Stay, and tune new misses and outdated records on idle workers",
                 watch);
    flags.Switch("--retry", "Try again the misses that could not be tuned", retry);
    DeclareSearch(flags);
    flags.Switch("--send-data", "Let a server and its workers have the real weights and --inputs",
                 send_data);
    model.DeclareAllButPath(flags, ModelOptions::Use::kTime);
    flags.Repeatable(
        {"--target", "TARGET", "cpu (this machine), or a name such as cpu:x86-64-v3 (repeatable)"},
        spellings);
    target.DeclareThreads(flags);
    database.Declare(flags);
    flags.AfterParsing([this, &flags] { ExpectOneSubject(flags); });
  }

  void DeclareSearch(Flags& flags) {
    flags.Value({"--trials", "N", "Trials in all, with those already stored (default: 2000)"},
                [this](const std::string& text) {
                  search.budget.trials = ParseCount("--trials", text, 0, INT64_MAX);
                  trials_given = true;
                });
    flags.Value({"--time", "10m", "Stop searching after this long"},
                [this](const std::string& text) { search.budget.seconds = ParseDuration(text); });
    flags.Value({"--seed", "N", "Seeds the search and the test data"},
                [this](const std::string& text) {
                  search.seed = ParseCount("--seed", text, 0, INT64_MAX);
                });
    flags.Value({"--strategy", "NAME", "evolution (the default), or random as a baseline"},
                [this](const std::string& text) { search.strategy = ParseStrategy(text); });
    flags.Switch("--no-early-stop", "Use every trial, even without progress",
                 [this] { search.budget.early_stop = false; });
  }

  void ExpectOneSubject(const Flags& flags) const {
    const auto expect = [](bool holds, const std::string& otherwise) {
      if (!holds) Fail(Status::kUsage, "{}\n  see `tune --help`", otherwise);
    };
    const int subjects = int{!models.empty()} + int{!workloads.empty()} + int{missing};
    expect(subjects > 0, "MODEL is required, or else --workload or --missing");
    if (models.size() + workloads.size() + int{missing} > 1 && !models.empty()) {
      expect(Exists(models[0]) || models[0].find_first_of("./") != std::string::npos,
             Quoted(models[0]) + " is neither a command nor a model");
    }
    expect(subjects == 1, "MODEL, --workload and --missing cannot be used together");
    for (const char* flag : kModelFlags) {
      expect(!models.empty() || !flags.WasGiven(flag),
             fmt::format("{} goes with a model: a key has its own sizes and types", flag));
    }
    expect(std::ranges::count(models, "") == 0, "MODEL needs a value");
    expect(std::ranges::count(spellings, "") == 0, "--target needs a value");
    expect(missing || (!watch && !retry), "--watch and --retry go with --missing");
    expect(!source || !workloads.empty(), "--source goes with --workload");
    expect(models.size() <= 1 || !model.inputs, "--inputs goes with one model");
    expect((models.size() <= 1 && spellings.size() <= 1) || !model.dump_folder,
           "--dump-ir goes with one model and one target");
  }
};

Report Tune(const TuneFlags& options) {
  if (options.missing) return TuneMisses(options);
  return options.models.empty() ? TuneKeys(options) : TuneModels(options);
}

}  // namespace

Action TuneCommand(Flags& flags) { return WithOptions(flags, Tune); }

}  // namespace tunesmith
