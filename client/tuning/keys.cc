// tune --workload

#include "client/output/progress.h"
#include "client/output/table.h"
#include "client/tuning/station.h"
#include "client/tuning/summary.h"
#include "compiler/from_key.h"
#include "compiler/jobs.h"
#include "scheduler/misses.h"
#include "scheduler/whole_model.h"

namespace tunesmith {
namespace {

std::string DescribeWinner(const TunedTask& tuned, const Target& target) {
  const double flops = FlopsOf(tuned.task->workload);
  const auto speed = [&](double seconds) {
    return fmt::format("{} ms{}", Milliseconds(seconds),
                       flops > 0 ? fmt::format(", {} GFLOP/s", Gflops(flops, seconds)) : "");
  };
  const double seconds = tuned.tuned_seconds();
  std::string bound = "not known";
  if (tuned.bound_seconds) {
    bound = fmt::format("{}, {}", speed(*tuned.bound_seconds),
                        *tuned.bound_seconds <= seconds
                            ? "of which it reaches " + Percent(*tuned.bound_seconds, seconds)
                            : "which it passes");
  }
  return fmt::format(
      "workload  {}\ntarget    {}\nschedule  {}\nuntuned   {}\ntuned     {}\nbound     {}\n",
      tuned.key(), Describe(target), ToString(tuned.winner.schedule),
      speed(tuned.untuned_seconds()), speed(seconds), bound);
}

Report TuneAt(Stint& stint, const TuneOptions& options, const Portfolios& portfolios) {
  Station& station = stint.station;
  const Target& target = station.target();
  const TuningContext context = station.Begin(options.search, portfolios, true);
  Budget budget = options.search.budget;
  if (stint.seconds_left) budget.seconds = stint.seconds_left();
  Progress progress(budget.trials, budget.seconds, stint.label);
  TuningResult result = TuneWorkloads(
      portfolios, Worth::kShareOfModel, context, budget,
      [&](const TuningProgress& now) { progress.Update(now.total_trials, now.confirming); });
  // A timing inside some model may outrank those of this run.
  for (std::vector<TunedTask>& tasks : result.tasks) TakeWinners(station.store(), tasks);

  Report report{ResultFields(result, target)};
  for (size_t index = 0; index < portfolios.size(); ++index) {
    const TunedTask& tuned = result.tasks[index][0];
    if (options.source) {
      const Kernel kernel = tuned.space->Lower(tuned.winner.schedule).kernel;
      std::string source;
      GenerateKernel(kernel, target, &source);
      report.json["workloads"][index].update({{"loops", ToString(kernel)}, {"source", source}});
      report.text += fmt::format("{}\n{}\n", ToString(kernel), source);
    }
    report.text += DescribeWinner(tuned, target) + "\n";
  }
  report.text += DescribeTrials(result, station.failures(), options.database) + "\n";
  return report;
}

}  // namespace

Report TuneKeys(const TuneOptions& options) {
  std::deque<Task> tasks;
  std::vector<Portfolios> portfolios;
  for (const PlatformWish& wish : WishesOf(options)) {
    Portfolios& own = portfolios.emplace_back();
    std::set<std::string> keys;
    for (const std::string& text : options.workloads) {
      const Task& task = tasks.emplace_back(Task{WorkloadOfText(text, PassesFor(wish)), 1});
      if (keys.insert(task.workload.key).second)
        own.push_back({{&task}, WeightBytesOf(task.workload)});
    }
  }
  return TuneEachTarget(options, portfolios, [&](Stint& stint) {
    return TuneAt(stint, options, portfolios[stint.index]);
  });
}

}  // namespace tunesmith
