// tune MODEL

#include "client/commands.h"
#include "client/progress.h"
#include "client/table.h"
#include "client/tensor_files.h"
#include "client/workspace.h"
#include "measure/latency.h"
#include "measure/local_measurer.h"
#include "runtime/hardware.h"
#include "scheduler/scheduler.h"
#include "support/accuracy.h"
#include "support/arithmetic.h"
#include "support/text.h"

namespace tunesmith {
namespace {

constexpr int64_t kFailuresShown = 5;

TuningResult RunSearch(const Options& options, const Workspace& workspace, int64_t& failures) {
  Progress progress(options.trials, options.seconds);
  progress.Note(fmt::format("tuning {} for {}",
                            Count(std::ssize(workspace.model.tasks), "workload"),
                            Describe(workspace.target)));
  if (workspace.target.threads > runtime::UsableCores()) {
    progress.Note(fmt::format(
        "note: this process may use only {}, so the times will not be those of {} threads",
        Count(runtime::UsableCores(), "core"), workspace.target.threads));
  }
  const auto note_failure = [&](const Trial& trial) {
    const Measurement& result = trial.measurement;
    if (result.outcome == Outcome::kOk || ++failures > kFailuresShown) return;
    progress.Note(fmt::format("note: a candidate for {} failed and is recorded as {}: {}",
                              BriefKey(trial.key.workload), Name(result.outcome), result.cause));
  };
  LocalMeasurer measurer;
  const TuningContext context{workspace.target,
                              *workspace.store,
                              measurer,
                              options.seed,
                              workspace.model.weight_bytes,
                              runtime::UsableCores(),
                              note_failure};
  try {
    return TuneModel(
        workspace.model, context, {options.trials, options.seconds, options.early_stop},
        [&](const TuningProgress& now) { progress.Update(now.total_trials, now.confirming); });
  } catch (const UserError& error) {
    if (error.status() != Status::kInterrupted) throw;
    Fail(Status::kInterrupted,
         "interrupted\n  the finished trials are stored, and the same command resumes");
  }
}

// Returns the verdict for the closing line.
std::string CompareBuilds(const Model& model, const LoadedLibrary& tuned,
                          const LoadedLibrary& untuned) {
  const std::vector<Tensor> actual = tuned.Outputs();
  const std::vector<Tensor> expected = untuned.Outputs();
  for (size_t index = 0; index < actual.size(); ++index) {
    const std::optional<std::string> mismatch = Compare(actual[index], expected[index]).mismatch;
    if (!mismatch) continue;
    const std::string message =
        fmt::format("the tuned model's output {} differs from the untuned model's: {}",
                    Quoted(tuned.outputs()[index].name), *mismatch);
    if (!model.has_steps) Fail(Status::kWrongResult, "{}", message);
    fmt::print(stderr,
               "note: {}\n  every kernel passed its own check, and this model rounds or compares "
               "floats, which a "
               "last digit can tip\n  check it on real data with `tune run --check`\n",
               message);
    return "outputs differ (see the note)";
  }
  return "same outputs";
}

Report DescribeTasks(const TuningResult& result) {
  Table table = {{"uses", "trials", "untuned ms", "GFLOP/s", "tuned ms", "GFLOP/s", "workload"}};
  Json list = Json::array();
  for (const TunedTask& tuned : result.tasks) {
    const Workload& workload = tuned.task->workload;
    const double flops = FlopsOf(workload);
    table.push_back({std::to_string(tuned.task->uses), std::to_string(tuned.trials),
                     Milliseconds(tuned.untuned_seconds), Gflops(flops, tuned.untuned_seconds),
                     Milliseconds(tuned.tuned_seconds), Gflops(flops, tuned.tuned_seconds),
                     BriefKey(workload.key)});
    list.push_back({{"key", workload.key},
                    {"uses", tuned.task->uses},
                    {"trials", tuned.trials},
                    {"untuned_ms", tuned.untuned_seconds * 1e3},
                    {"tuned_ms", tuned.tuned_seconds * 1e3}});
  }
  return {list, FormatTable(table)};
}

}  // namespace

Report TuneCommand(const Options& options) {
  const Target target = TargetFor(options);
  ExpectRunnable(target);
  const std::optional<std::vector<Tensor>> given = ReadInputs(options);
  const Workspace workspace(options, SqliteStore::Mode::kWrite, given);

  // The untuned model comes first, so that a wrong input file is found before any tuning.
  const auto untuned = workspace.Load(ChooseSchedules(workspace.model, workspace.target, {}));
  const std::vector<Tensor> inputs = InputsFor(untuned->inputs(), given);
  untuned->SetInputs(inputs);

  int64_t failures = 0;
  const TuningResult result = RunSearch(options, workspace, failures);

  fmt::print(stderr, "timing the whole model\n");
  const auto tuned = workspace.Load(workspace.Schedules());
  tuned->SetInputs(inputs);
  const auto times = TimeInTurns({[&] { return untuned->Run(); }, [&] { return tuned->Run(); }}, 3);
  const std::string verdict = CompareBuilds(workspace.model, *tuned, *untuned);
  const double before = Median(times[0]);
  const double after = Median(times[1]);

  constexpr const char* kEndings[] = {"", "; stopped at the time limit",
                                      "; stopped early, as no workload was still improving",
                                      "; every schedule has been tried"};
  const Report tasks = DescribeTasks(result);
  return {{{"trials", result.new_trials},
           {"total_trials", result.total_trials},
           {"untuned_ms", before * 1e3},
           {"tuned_ms", after * 1e3},
           {"target", workspace.target.name},
           {"threads", workspace.target.threads},
           {"workloads", tasks.json}},
          fmt::format("{}\n{} measured{}, {} in {}{}\nwhole model on {}: {} ms untuned, {} ms "
                      "tuned ({:.2f}x), {}\n",
                      tasks.text, Count(result.new_trials, "trial"),
                      failures > 0 ? fmt::format(" ({} failed)", failures) : "",
                      result.total_trials, Printable(DatabasePath(options).string()),
                      kEndings[static_cast<int>(result.ending)], Describe(workspace.target),
                      Milliseconds(before), Milliseconds(after), before / after, verdict)};
}

}  // namespace tunesmith
