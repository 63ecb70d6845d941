// tune MODEL

#include "client/commands/commands.h"
#include "client/files/tensor_files.h"
#include "client/output/progress.h"
#include "client/output/table.h"
#include "client/remote/measurer.h"
#include "client/workspace.h"
#include "measure/local_measurer.h"
#include "runtime/hardware.h"
#include "scheduler/model_tuner.h"
#include "scheduler/roofline.h"
#include "support/key_summary.h"
#include "support/quantities.h"
#include "support/stopwatch.h"
#include "support/text.h"

namespace tunesmith {
namespace {

constexpr int64_t kFailuresShown = 5;

Strategy ParseStrategy(const std::string& text) {
  if (text != "evolution" && text != "random")
    Fail(Status::kUsage, "--strategy is {}, and must be evolution or random", Quoted(text));
  return text == "random" ? Strategy::kRandom : Strategy::kEvolution;
}

struct TuneOptions : WorkspaceOptions {
  Budget budget;  // Its seconds are those of the whole command.
  uint64_t seed = 0;
  Strategy strategy = Strategy::kEvolution;
  bool send_data = false;

  void Declare(Flags& flags) {
    flags.Version("tune " + Release());
    flags.Value({"--trials", "N", "Trials in all, with those already stored (default: 2000)"},
                [this](const std::string& text) {
                  budget.trials = ParseCount("--trials", text, 0, INT64_MAX);
                });
    flags.Value({"--time", "10m", "Stop searching after this long"},
                [this](const std::string& text) { budget.seconds = ParseDuration(text); });
    flags.Value(
        {"--seed", "N", "Seeds the search and the test data"},
        [this](const std::string& text) { seed = ParseCount("--seed", text, 0, INT64_MAX); });
    flags.Value({"--strategy", "NAME", "evolution (the default), or random as a baseline"},
                [this](const std::string& text) { strategy = ParseStrategy(text); });
    flags.Switch("--no-early-stop", "Use every trial, even without progress",
                 [this] { budget.early_stop = false; });
    flags.Switch("--send-data", "Let a server and its workers have the real weights and --inputs",
                 send_data);
    WorkspaceOptions::Declare(flags, ModelOptions::Use::kTime);
  }
};

std::unique_ptr<Measurer> MakeMeasurer(const Workspace& workspace) {
  const Target& target = workspace.target;
  const std::string what =
      fmt::format("tuning {} for {}", Count(std::ssize(TasksToTune(workspace.model)), "workload"),
                  Describe(target));
  if (workspace.server) {
    std::unique_ptr<Measurer> measurer = MakeRemoteMeasurer(*workspace.server, *workspace.workers);
    Note(fmt::format("{}, on workers with {}", what, Describe(*workspace.workers)));
    return measurer;
  }
  Note(what);
  if (target.threads > runtime::UsableCores()) {
    Note(fmt::format(
        "note: this process may use only {}, so the times will not be those of {} threads",
        Count(runtime::UsableCores(), "core"), target.threads));
  }
  return std::make_unique<LocalMeasurer>(target);
}

TuningContext ContextFor(const TuneOptions& options, const Workspace& workspace, Measurer& measurer,
                         int64_t& failures) {
  const auto note_failure = [&failures](const Trial& trial) {
    const Measurement& result = trial.measurement;
    if (result.outcome == Outcome::kOk) return;
    if (++failures > kFailuresShown && trial.timing != Timing::kInModel) return;
    Note(fmt::format("note: a candidate for {} failed and is recorded as {}: {}",
                     BriefKey(trial.key.workload), Name(result.outcome), Printable(result.cause)));
  };
  const int64_t model_bytes = workspace.model.weight_bytes;
  return {
      .target = workspace.target,
      .store = *workspace.store,
      .measurer = measurer,
      .seed = options.seed,
      .model_bytes = model_bytes,
      .build_threads = runtime::UsableCores(),
      .strategy = options.strategy,
      .roofline = RooflineForSearch(measurer, workspace.target, model_bytes, options.budget.trials),
      .on_stored = note_failure};
}

ModelRequest RequestFor(const TuneOptions& options, const Workspace& workspace,
                        const std::optional<std::vector<Tensor>>& given, const Stopwatch& command) {
  ModelRequest request{.shares_data = !workspace.server || options.send_data,
                       .choose = [&] { return workspace.Schedules(); },
                       .dump = workspace.dump};
  if (options.budget.seconds)
    request.seconds_left = [&] { return *options.budget.seconds - command.Seconds(); };
  if (given) {
    request.inputs = InputsFor(InputPorts(workspace.model), *given);
    ExpectInputsFit(InputPorts(workspace.model), *request.inputs);
  }
  if (request.shares_data) return request;
  const std::optional<std::string> obstacle = WhyItCannotRunHere(workspace.target);
  request.runs_here = !obstacle;
  if (obstacle) {
    Note(fmt::format(
        "note: a worker will judge the model on stand-ins, and the real weights{} go unused: {}\n  "
        "--send-data gives the workers the real data",
        given ? " and --inputs" : "", *obstacle));
  }
  return request;
}

TuningResult RunSearch(Budget budget, ModelTuner& tuner) {
  budget.seconds = tuner.SearchSeconds();
  Progress progress(budget.trials, budget.seconds);
  return tuner.Search(budget, [&](const TuningProgress& now) {
    progress.Update(now.total_trials, now.confirming);
  });
}

void NoteCaveats(const ModelOutcome& outcome, bool stands_in) {
  const char* remedy = stands_in ? "--inputs DIR and --send-data give the workers the real data"
                                 : "--inputs DIR times real ones";
  if (outcome.untimed) {
    Note(fmt::format(
        "note: the whole model does not run on {}, so its times are the sums of its kernels': {}\n "
        " {}",
        stands_in ? "stand-ins" : "made-up inputs", Printable(*outcome.untimed), remedy));
  } else if (outcome.made_up_work) {
    Note(fmt::format("note: {}, and {}\n  {}", kDataDecidesTheWork,
                     stands_in ? "it was timed on stand-ins" : "its inputs were made up", remedy));
  }
  if (outcome.verdict == Verdict::kNotRun) {
    Note("note: each kernel was checked, but the whole model could not be, for want of real data");
  } else if (outcome.verdict == Verdict::kMagnifiesRounding) {
    Note(
        "note: on these inputs the model magnifies rounding beyond the tolerance, under other "
        "schedules too, so no kernel is at fault");
  } else if (outcome.difference) {
    Note(
        fmt::format("note: the tuned model differs from the untuned one in {}\n  the tuned one "
                    "agrees with the model's definition, up to each place where that rounds, "
                    "compares or draws random numbers",
                    Printable(*outcome.difference)));
  }
}

Report DescribeTasks(const TuningResult& result) {
  Table table = {{"uses", "trials", "untuned ms", "GFLOP/s", "tuned ms", "GFLOP/s", "workload"}};
  Json list = Json::array();
  for (const TunedTask& tuned : result.tasks) {
    const Workload& workload = tuned.task->workload;
    const double flops = FlopsOf(workload);
    table.push_back({std::to_string(tuned.task->uses), std::to_string(tuned.trials),
                     Milliseconds(tuned.untuned_seconds()), Gflops(flops, tuned.untuned_seconds()),
                     Milliseconds(tuned.tuned_seconds()), Gflops(flops, tuned.tuned_seconds()),
                     BriefKey(workload.key)});
    list.push_back({{"key", workload.key},
                    {"uses", tuned.task->uses},
                    {"trials", tuned.trials},
                    {"untuned_ms", tuned.untuned_seconds() * 1e3},
                    {"tuned_ms", tuned.tuned_seconds() * 1e3}});
  }
  return {list, FormatTable(table)};
}

Report Tune(const TuneOptions& options) {
  const Stopwatch command;
  const auto& [file, server] = options.database;
  if (!server) ExpectRunnable(LocalTarget(options.target));
  const std::optional<std::vector<Tensor>> given = ReadInputs(options.model);
  const Workspace workspace(options, SqliteStore::Mode::kWrite, given);
  const std::unique_ptr<Measurer> measurer = MakeMeasurer(workspace);
  const ModelRequest request = RequestFor(options, workspace, given, command);

  int64_t failures = 0;
  TuningResult result;
  ModelOutcome outcome;
  try {
    const TuningContext context = ContextFor(options, workspace, *measurer, failures);
    ModelTuner tuner(workspace.model, context, request);
    result = RunSearch(options.budget, tuner);
    Note("timing the whole model");
    outcome = tuner.Conclude(result.tasks);
  } catch (const UserError& error) {
    if (error.status() != Status::kInterrupted && error.status() != Status::kUnavailable) throw;
    Fail(error.status(), "{}\n  the finished trials are stored, and the same command resumes",
         error.what());
  }

  NoteCaveats(outcome, !request.shares_data);
  const double before = outcome.untuned_seconds;
  const double after = outcome.tuned_seconds;
  const Gain& gain = outcome.gain;
  const std::string comparison =
      outcome.untimed
          ? "(the sums of its kernels: see the note)"
          : fmt::format("({}), {}",
                        gain.within_noise ? "no difference beyond the noise"
                                          : fmt::format("{:.2f}x", gain.speedup),
                        outcome.difference ? "outputs differ (see the note)" : "same outputs");
  const std::string database =
      server ? "the database of " + ToString(server->address) : Printable(file.path().string());
  constexpr const char* kEndings[] = {"", "; stopped at the time limit",
                                      "; stopped early, as no workload was still improving",
                                      "; every schedule has been tried"};
  const Report tasks = DescribeTasks(result);
  return {
      {{"trials", result.new_trials},
       {"total_trials", result.total_trials},
       {"untuned_ms", before * 1e3},
       {"tuned_ms", after * 1e3},
       {"within_noise", gain.within_noise},
       {"made_up_work", outcome.made_up_work},
       {"target", workspace.target.name},
       {"threads", workspace.target.threads},
       {"workloads", tasks.json}},
      fmt::format("{}\n{} measured{}, {} in {}{}\nwhole model on {}: {} ms untuned, {} ms "
                  "tuned {}\n",
                  tasks.text, Count(result.new_trials, "trial"),
                  failures > 0 ? fmt::format(" ({} failed)", failures) : "", result.total_trials,
                  database, kEndings[static_cast<int>(result.ending)], Describe(workspace.target),
                  Milliseconds(before), Milliseconds(after), comparison)};
}

}  // namespace

Action TuneCommand(Flags& flags) { return WithOptions(flags, Tune); }

}  // namespace tunesmith
