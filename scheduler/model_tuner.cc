#include "scheduler/model_tuner.h"

#include <algorithm>
#include <cmath>

#include "measure/latency.h"
#include "measure/local_measurer.h"
#include "scheduler/lineup.h"
#include "support/stopwatch.h"
#include "support/text.h"

namespace tunesmith {
namespace {

constexpr double kTimingSeconds = 3;
constexpr double kSecondLookSeconds = 10;
constexpr double kGainWorthASecondLook = 1.03;

// Of a time limit.
constexpr double kShareForTiming = 0.05;
constexpr double kMostForContest = 0.25;

// How fast a thread computes a definition, and how much slower that is than the kernels, for those
// whose arithmetic is not known beforehand.
constexpr double kDefinitionFlopsPerSecond = 5e9;
constexpr double kDefinitionSlowdown = 25;

ModelRunner RunnerFor(const Model& model, const TuningContext& context,
                      const ModelRequest& request) {
  const Target& target = context.target;
  if (request.shares_data) return {model, request.inputs, target, target.threads, context.measurer};
  return {StandInFor(model, request.inputs, context.seed), target, target.threads,
          context.measurer};
}

bool DataDecidesTheWork(const Model& model) {
  const std::function<bool(const Graph&)> varies = [&](const Graph& graph) {
    return std::ranges::any_of(graph.nodes, [&](const Node& node) {
      return node.Is<kind::If>() || node.runs == 0 || std::ranges::any_of(node.bodies(), varies);
    });
  };
  return varies(model.graph) || std::ranges::any_of(model.tasks, [](const Task& task) {
           return !task.workload.sizes.empty() && task.workload.samples.empty();
         });
}

}  // namespace

std::optional<std::string> WhyItCannotRunHere(const Target& target) try {
  ExpectRunnable(target);
  if (Exists(LocalMeasurer::WorkerPath())) return std::nullopt;
  return "there is no tune-worker beside tune";
} catch (const UserError& error) {
  if (error.status() != Status::kUnavailable) throw;
  return Split(error.what(), "\n").at(0);
}

double ModelTuner::Costs::Timing(int libraries) const {
  return libraries * (load + LeastSecondsInTurns(run));
}

double ModelTuner::Costs::Contest() const {
  return (kMaxContestLibraries - 1) * build + Timing(kMaxContestLibraries);
}

double ModelTuner::Costs::Judging() const { return 2 * (build + load + run) + definition; }
double ModelTuner::Costs::Comparison() const { return build + Timing(2); }

ModelTuner::ModelTuner(const Model& model, const TuningContext& context, ModelRequest request)
    : model_(model),
      context_(context),
      request_(std::move(request)),
      timed_(RunnerFor(model, context, request_)),
      timing_seconds_(std::clamp(kShareForTiming * SecondsLeft(), 0.0, kTimingSeconds)) {
  timed_.AvoidFaultsIn(context.store);
  const Stopwatch building;
  timed_.Untuned();
  costs_.build = building.Seconds();
  if (!request_.seconds_left) return;

  const double flops = timed_.Job().flops;
  const Stopwatch running;
  const ModelMeasurement result = timed_.Measure({timed_.Untuned()});
  if (timed_.Ran(result)) costs_.run = result.seconds[0];
  costs_.load = std::max(0.0, running.Seconds() - costs_.run);
  costs_.definition = context.target.gpu || DataDecidesTheWork(model)
                          ? kDefinitionSlowdown * costs_.run
                          : flops / (kDefinitionFlopsPerSecond * context.target.threads);
}

double ModelTuner::SecondsLeft() const {
  return request_.seconds_left ? request_.seconds_left() : HUGE_VAL;
}

std::optional<double> ModelTuner::SearchSeconds() const {
  if (!request_.seconds_left) return std::nullopt;
  const double left = SecondsLeft() - costs_.Judging() - costs_.Comparison() - timing_seconds_;
  const double contest = costs_.Contest() + timing_seconds_;
  return std::max(0.0, contest <= kMostForContest * left ? left - contest : left);
}

TuningResult ModelTuner::Search(const Budget& budget, const OnProgress& on_progress) {
  return TuneModel(model_, context_, budget, on_progress);
}

ModelOutcome ModelTuner::Conclude(std::vector<TunedTask>& tasks) {
  timed_.AvoidFaultsIn(context_.store);
  const double spare =
      SecondsLeft() - costs_.Contest() - costs_.Judging() - costs_.Comparison() - timing_seconds_;
  // Without the time for it, the contest waits for the next run.
  if (spare > 0) ConfirmInModel(timed_, context_, spare, tasks);

  ModelOutcome outcome{.verdict = Judge(tasks)};
  TakeWinners(context_.store, tasks);
  timed_.AvoidFaultsIn(context_.store);
  const ModelMeasurement result = Compare();
  if (!timed_.Ran(result)) {
    outcome.untimed = result.cause;
    outcome.made_up_work = true;
    for (const TunedTask& tuned : tasks) {
      outcome.untuned_seconds += tuned.task->uses * tuned.untuned_seconds();
      outcome.tuned_seconds += tuned.task->uses * tuned.tuned_seconds();
    }
    return outcome;
  }
  outcome.untuned_seconds = result.seconds.at(0);
  outcome.tuned_seconds = result.seconds.at(1);
  outcome.gain = GainOf(result);
  if (result.outcome == Outcome::kWrong) outcome.difference = result.cause;
  outcome.made_up_work =
      (timed_.stands_in() || timed_.makes_up_inputs()) && DataDecidesTheWork(model_);
  return outcome;
}

// What shows a fault may be in the real data alone.
Verdict ModelTuner::Judge(const std::vector<TunedTask>& tasks) {
  const Target& target = context_.target;
  if (!timed_.stands_in() || !request_.runs_here)
    return JudgeModel(timed_, context_, tasks, request_.choose);
  LocalMeasurer here(target);
  ModelRunner real(model_, request_.inputs, target,
                   std::min(target.threads, context_.build_threads), here);
  real.AvoidFaultsIn(context_.store);
  return JudgeModel(real, context_, tasks, request_.choose);
}

ModelMeasurement ModelTuner::Compare() {
  constexpr double kFewestRounds = 1e-3;
  const std::vector<Path> libraries = {timed_.Untuned(), timed_.PathFor("tuned")};
  timed_.Build(request_.choose(), libraries[1], request_.dump);
  const auto spare = [&] { return SecondsLeft() - costs_.Timing(2); };
  ModelMeasurement result =
      timed_.Measure(libraries, std::clamp(spare(), kFewestRounds, kTimingSeconds));
  const Gain gain = GainOf(result);
  if (gain.within_noise && gain.speedup > kGainWorthASecondLook && spare() > kSecondLookSeconds)
    return timed_.Measure(libraries, kSecondLookSeconds);
  return result;
}

}  // namespace tunesmith
