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

ModelRunner RunnerFor(const ModelRequest& request, const TuningContext& context) {
  const Model& model = *request.model;
  const Target& target = context.target;
  if (request.shares_data) return {model, request.inputs, target, target.threads, context.measurer};
  return {StandInFor(model, request.inputs, context.seed), target, target.threads,
          context.measurer};
}

// Estimates in seconds, from what the untuned model took.
struct Costs {
  double build = 0;
  double load = 0;
  double run = 0;
  double definition = 0;

  // At the least.
  double Timing(int libraries) const { return libraries * (load + LeastSecondsInTurns(run)); }
  double Contest() const {
    return (kMaxContestLibraries - 1) * build + Timing(kMaxContestLibraries);
  }
  double Judging() const { return 2 * (build + load + run) + definition; }
  double Comparison() const { return build + Timing(2); }
};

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

// The steps that one model takes by itself.
class ModelTuner::Subject {
 public:
  Subject(ModelRequest request, const TuningContext& context, bool has_limit)
      : request_(std::move(request)),
        model_(*request_.model),
        context_(context),
        timed_(RunnerFor(request_, context)) {
    timed_.AvoidFaultsIn(context.store);
    const Stopwatch building;
    timed_.Untuned();
    costs_.build = building.Seconds();
    if (!has_limit) return;
    const double flops = timed_.Job().flops;
    const Stopwatch running;
    const ModelMeasurement result = timed_.Measure({timed_.Untuned()});
    if (timed_.Ran(result)) costs_.run = result.seconds[0];
    costs_.load = std::max(0.0, running.Seconds() - costs_.run);
    costs_.definition = context.target.gpu || DataDecidesTheWork(model_)
                            ? kDefinitionSlowdown * costs_.run
                            : flops / (kDefinitionFlopsPerSecond * context.target.threads);
  }

  const Model& model() const { return model_; }
  const Costs& costs() const { return costs_; }

  void HoldContest(double seconds, std::vector<TunedTask>& tasks) {
    timed_.AvoidFaultsIn(context_.store);
    ConfirmInModel(timed_, context_, seconds, tasks);
  }

  // What shows a fault may be in the real data alone.
  Verdict Judge(std::vector<TunedTask>& tasks) {
    TakeWinners(context_.store, tasks);
    timed_.AvoidFaultsIn(context_.store);
    if (!timed_.stands_in() || !request_.runs_here)
      return JudgeModel(timed_, context_, tasks, request_.choose);
    const Target& target = context_.target;
    LocalMeasurer here(target);
    ModelRunner real(model_, request_.inputs, target,
                     std::min(target.threads, context_.build_threads), here);
    real.AvoidFaultsIn(context_.store);
    return JudgeModel(real, context_, tasks, request_.choose);
  }

  // Fills in all but the verdict.
  void Compare(std::vector<TunedTask>& tasks, const SecondsLeft& left, ModelOutcome& outcome) {
    TakeWinners(context_.store, tasks);
    timed_.AvoidFaultsIn(context_.store);
    const ModelMeasurement result = TimeBoth(left);
    if (!timed_.Ran(result)) {
      outcome.untimed = result.cause;
      outcome.made_up_work = true;
      for (const TunedTask& tuned : tasks) {
        outcome.untuned_seconds += tuned.task->uses * tuned.untuned_seconds();
        outcome.tuned_seconds += tuned.task->uses * tuned.tuned_seconds();
      }
      return;
    }
    outcome.untuned_seconds = result.seconds.at(0);
    outcome.tuned_seconds = result.seconds.at(1);
    outcome.gain = GainOf(result);
    if (result.outcome == Outcome::kWrong) outcome.difference = result.cause;
    outcome.made_up_work =
        (timed_.stands_in() || timed_.makes_up_inputs()) && DataDecidesTheWork(model_);
  }

 private:
  ModelMeasurement TimeBoth(const SecondsLeft& left) {
    constexpr double kFewestRounds = 1e-3;
    const std::vector<Path> libraries = {timed_.Untuned(), timed_.PathFor("tuned")};
    timed_.Build(request_.choose(), libraries[1], request_.dump);
    const auto spare = [&] { return left() - costs_.Timing(2); };
    ModelMeasurement result =
        timed_.Measure(libraries, std::clamp(spare(), kFewestRounds, kTimingSeconds));
    const Gain gain = GainOf(result);
    if (gain.within_noise && gain.speedup > kGainWorthASecondLook && spare() > kSecondLookSeconds)
      return timed_.Measure(libraries, kSecondLookSeconds);
    return result;
  }

  ModelRequest request_;
  const Model& model_;
  const TuningContext& context_;
  ModelRunner timed_;
  Costs costs_;
};

ModelTuner::ModelTuner(std::vector<ModelRequest> requests, const TuningContext& context,
                       SecondsLeft seconds_left)
    : context_(context),
      seconds_left_(std::move(seconds_left)),
      timing_seconds_(std::clamp(kShareForTiming * Left() / static_cast<double>(requests.size()),
                                 0.0, kTimingSeconds)) {
  for (ModelRequest& request : requests)
    subjects_.push_back(std::make_unique<Subject>(std::move(request), context, !!seconds_left_));
}

ModelTuner::~ModelTuner() = default;

double ModelTuner::Left() const { return seconds_left_ ? seconds_left_() : HUGE_VAL; }

double ModelTuner::SecondsForVerdicts() const {
  double seconds = 0;
  for (const auto& subject : subjects_)
    seconds += subject->costs().Judging() + subject->costs().Comparison() + timing_seconds_;
  return seconds;
}

std::optional<double> ModelTuner::SearchSeconds() const {
  if (!seconds_left_) return std::nullopt;
  const double left = Left() - SecondsForVerdicts();
  double contests = 0;
  for (const auto& subject : subjects_) contests += subject->costs().Contest() + timing_seconds_;
  return std::max(0.0, contests <= kMostForContest * left ? left - contests : left);
}

TuningResult ModelTuner::Search(const Budget& budget, const OnProgress& on_progress) {
  Portfolios portfolios;
  portfolios.reserve(subjects_.size());
  for (const auto& subject : subjects_) portfolios.push_back(PortfolioOf(subject->model()));
  return TuneWorkloads(portfolios, Worth::kShareOfModel, context_, budget, on_progress);
}

// One model's step can change a winner that another has too, so all take each step in turn.
std::vector<ModelOutcome> ModelTuner::Conclude(TuningResult& result) {
  const size_t count = subjects_.size();
  for (size_t index = 0; index < count; ++index) {
    const double spare = (Left() - SecondsForVerdicts()) / static_cast<double>(count - index) -
                         subjects_[index]->costs().Contest();
    // Without the time for it, the contest waits for the next run.
    if (spare > 0) subjects_[index]->HoldContest(spare, result.tasks[index]);
  }
  std::vector<ModelOutcome> outcomes(count);
  for (size_t index = 0; index < count; ++index)
    outcomes[index].verdict = subjects_[index]->Judge(result.tasks[index]);
  for (size_t index = 0; index < count; ++index) {
    double for_others = 0;
    for (size_t other = index + 1; other < count; ++other)
      for_others += subjects_[other]->costs().Comparison() + timing_seconds_;
    subjects_[index]->Compare(
        result.tasks[index], [&] { return Left() - for_others; }, outcomes[index]);
  }
  return outcomes;
}

}  // namespace tunesmith
