// tune MODEL

#include "client/commands.h"
#include "client/model_timer.h"
#include "client/progress.h"
#include "client/remote_measurer.h"
#include "client/roofline.h"
#include "client/table.h"
#include "client/tensor_files.h"
#include "client/workspace.h"
#include "measure/local_measurer.h"
#include "runtime/hardware.h"
#include "scheduler/scheduler.h"
#include "support/text.h"

namespace tunesmith {
namespace {

constexpr int64_t kFailuresShown = 5;
constexpr int64_t kTrialsWorthARoofline = 100;

std::unique_ptr<Measurer> MakeMeasurer(const Workspace& workspace) {
  const Target& target = workspace.target;
  const std::string what = fmt::format(
      "tuning {} for {}", Count(std::ssize(workspace.model.tasks), "workload"), Describe(target));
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

TuningResult RunSearch(const Options& options, const Workspace& workspace, Measurer& measurer,
                       const ModelTimer& timer, int64_t& failures) {
  std::optional<Progress> progress(std::in_place, options.trials, options.seconds);
  const auto note_failure = [&](const Trial& trial) {
    const Measurement& result = trial.measurement;
    if (result.outcome == Outcome::kOk || ++failures > kFailuresShown) return;
    Note(fmt::format("note: a candidate for {} failed and is recorded as {}: {}",
                     BriefKey(trial.key.workload), Name(result.outcome), Printable(result.cause)));
  };
  const int64_t model_bytes = workspace.model.weight_bytes;
  const TuningContext context{
      .target = workspace.target,
      .store = *workspace.store,
      .measurer = measurer,
      .seed = options.seed,
      .model_bytes = model_bytes,
      .build_threads = runtime::UsableCores(),
      .strategy = options.random_search ? Strategy::kRandom : Strategy::kEvolution,
      .roofline = options.trials >= kTrialsWorthARoofline
                      ? MeasureRoofline(measurer, workspace.target, model_bytes)
                      : std::nullopt,
      .on_stored = note_failure};
  TuningResult result = TuneModel(
      workspace.model, context, {options.trials, options.seconds, options.early_stop},
      [&](const TuningProgress& now) { progress->Update(now.total_trials, now.confirming); });
  progress.reset();
  Note("timing the whole model");
  ConfirmInModel(workspace.model, context, timer.job(), result.tasks);
  return result;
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

}  // namespace

Report TuneCommand(const Options& options) {
  if (!options.server) ExpectRunnable(LocalTarget(options));
  const std::optional<std::vector<Tensor>> given = ReadInputs(options);
  const Workspace workspace(options, SqliteStore::Mode::kWrite, given);
  const std::unique_ptr<Measurer> measurer = MakeMeasurer(workspace);
  const ModelTimer timer(workspace, given);

  int64_t failures = 0;
  TuningResult result;
  ModelTimer::Times times;
  try {
    result = RunSearch(options, workspace, *measurer, timer, failures);
    times = timer.Compare(workspace.Schedules(), *measurer);
  } catch (const UserError& error) {
    if (error.status() != Status::kInterrupted && error.status() != Status::kUnavailable) throw;
    Fail(error.status(), "{}\n  the finished trials are stored, and the same command resumes",
         error.what());
  }

  const auto [before, after, same_outputs, gain] = times;
  const std::string database = options.server
                                   ? "the database of " + ToString(options.server->address)
                                   : Printable(DatabasePath(options).string());
  constexpr const char* kEndings[] = {"", "; stopped at the time limit",
                                      "; stopped early, as no workload was still improving",
                                      "; every schedule has been tried"};
  const Report tasks = DescribeTasks(result);
  return {{{"trials", result.new_trials},
           {"total_trials", result.total_trials},
           {"untuned_ms", before * 1e3},
           {"tuned_ms", after * 1e3},
           {"within_noise", gain.within_noise},
           {"target", workspace.target.name},
           {"threads", workspace.target.threads},
           {"workloads", tasks.json}},
          fmt::format("{}\n{} measured{}, {} in {}{}\nwhole model on {}: {} ms untuned, {} ms "
                      "tuned ({}), {}\n",
                      tasks.text, Count(result.new_trials, "trial"),
                      failures > 0 ? fmt::format(" ({} failed)", failures) : "",
                      result.total_trials, database, kEndings[static_cast<int>(result.ending)],
                      Describe(workspace.target), Milliseconds(before), Milliseconds(after),
                      gain.within_noise ? "no difference beyond the noise"
                                        : fmt::format("{:.2f}x", gain.speedup),
                      same_outputs ? "same outputs" : "outputs differ (see the note)")};
}

}  // namespace tunesmith
