#include "scheduler/workload_tuner.h"

#include <algorithm>

#include "compiler/jobs.h"
#include "support/arithmetic.h"
#include "support/text.h"
#include "tunedb/ranking.h"

namespace tunesmith {
namespace {

constexpr size_t kAttemptsAtFirstRecord = 8;
constexpr int64_t kTrialsBetweenReviews = 8;
constexpr size_t kFinalists = 3;
constexpr int kConfirmationsOfLeader = 2;

constexpr double kProgress = 0.98;  // A ratio this far below the best counts as progress,
constexpr double kClearLoss = 1.2;  // and one this far above it as a clear loss.

std::vector<Schedule> HintsFor(const ScheduleSpace& space, const std::vector<Record>& records) {
  std::vector<Schedule> hints;
  for (const Record& record : records) {
    if (std::optional<Schedule> adapted = space.Adapt(record.schedule)) hints.push_back(*adapted);
  }
  return hints;
}

size_t HashOf(const Candidate& candidate) {
  std::string bytes = candidate.kernel.bytes;
  for (const PackingCode& packing : candidate.packings) bytes += packing.code.bytes;
  return std::hash<std::string>()(bytes);
}

std::vector<Trial> Usable(const ScheduleSpace& space, std::vector<Trial> trials) {
  std::erase_if(trials, [&](const Trial& trial) { return !space.Contains(trial.schedule); });
  return trials;
}

}  // namespace

int64_t CountUsableTrials(const ScheduleSpace& space, const std::vector<Trial>& trials) {
  std::set<Schedule> distinct;
  for (const Trial& trial : Usable(space, trials)) distinct.insert(trial.schedule);
  return std::ssize(distinct);
}

WorkloadTuner::WorkloadTuner(const Workload& workload, const TuningContext& context,
                             CostModel& cost_model, const std::vector<Record>& near)
    : workload_(workload),
      context_(context),
      key_(KeyFor(workload, context.target)),
      flops_(FlopsOf(workload)),
      bytes_(BytesOf(workload)),
      cost_model_(cost_model),
      space_(std::make_shared<ScheduleSpace>(workload, context.target)),
      search_(*space_, {.strategy = context.strategy,
                        .seed = context.seed ^ std::hash<std::string>()(workload.key),
                        .hints = HintsFor(*space_, near),
                        .predict = std::bind_front(&WorkloadTuner::Predict, this)}),
      candidates_(*space_, context.target) {
  // Ratios compare only under one anchor, so a later run keeps the anchor of the one before.
  const std::vector<Trial> stored = Usable(*space_, context.store.Trials(key_));
  if (const std::vector<Record> records = RankRecords(stored); !records.empty()) {
    anchor_ = space_->Contains(records[0].anchor) ? records[0].anchor : records[0].schedule;
  }
  for (const Trial& trial : stored) Learn(trial);
  if (anchor_seconds_ == 0 && !records_.empty()) anchor_seconds_ = winner().seconds;
}

std::optional<Experiment> WorkloadTuner::NextAnchor() {
  if (has_record() || pending_others_ > 0) return std::nullopt;
  const bool first = anchor_attempts_.empty();
  // Another schedule would not mend a job that costs workers, and would cost more of them.
  if (anchor_attempts_.size() == kAttemptsAtFirstRecord ||
      (!first && anchor_attempts_.back().measurement.outcome == Outcome::kGivenUp)) {
    FailForWantOfARecord();
  }
  const std::vector<Schedule> next = first ? std::vector{space_->fallback()} : search_.Propose(1);
  if (next.empty()) FailForWantOfARecord();
  anchor_ = next[0];
  return Ask(Purpose::kAnchor, anchor_);
}

void WorkloadTuner::FailForWantOfARecord() const {
  const Trial& last = anchor_attempts_.back();
  const Outcome outcome = last.measurement.outcome;
  // What reached a device and was not built there lacked something of that machine's: memory.
  if (outcome == Outcome::kGivenUp || (outcome == Outcome::kNotBuilt && !last.device.empty())) {
    Fail(Status::kUnavailable, "no worker could measure workload\n  {}\n  {}", key_.workload,
         Printable(last.measurement.cause));
  }
  const auto first = std::ranges::find_if(anchor_attempts_, [](const Trial& trial) {
    return trial.measurement.outcome != Outcome::kOk;
  });
  const Measurement failure = first != anchor_attempts_.end()
                                  ? first->measurement
                                  : Measurement{Outcome::kWrong, "it has failed before"};
  Fail(failure.outcome == Outcome::kWrong ? Status::kWrongResult : Status::kInternal,
       "every trial failed ({} tried) for workload\n  {}\n  the first: {}: {}",
       anchor_attempts_.size(), key_.workload, Name(failure.outcome), Printable(failure.cause));
}

std::vector<Experiment> WorkloadTuner::NextTrials(int64_t count, Search::Phase phase) {
  std::vector<Experiment> experiments;
  for (const Schedule& schedule : search_.Propose(count, phase))
    experiments.push_back(Ask(Purpose::kTrial, schedule));
  exhausted_ = experiments.size() < count;
  return experiments;
}

std::optional<Experiment> WorkloadTuner::NextPromising() {
  if (pending_trials_ > 0 && trials_unreviewed_ < kTrialsBetweenReviews) return std::nullopt;
  trials_unreviewed_ = 0;
  const auto best = std::exchange(best_unreviewed_, std::nullopt);
  if (!best || best->first >= winner().ratio * kProgress) return std::nullopt;
  return Ask(Purpose::kConfirmation, best->second);
}

std::optional<Experiment> WorkloadTuner::NextFinalist() {
  if (pending_others_ > 0) return std::nullopt;
  for (const auto& [ratio, schedule] : search_.Best(kFinalists)) {
    if (ratio < winner().ratio && ConfirmationsOf(schedule) == 0)
      return Ask(Purpose::kConfirmation, schedule);
  }
  const Schedule& leader = winner().schedule;
  if (leader == anchor_ || ConfirmationsOf(leader) >= kConfirmationsOfLeader) return std::nullopt;
  return Ask(Purpose::kConfirmation, leader);
}

Experiment WorkloadTuner::Ask(Purpose purpose, const Schedule& schedule) {
  ++Pending(purpose);
  return {purpose, schedule, anchor_};
}

int64_t& WorkloadTuner::Pending(Purpose purpose) {
  return purpose == Purpose::kTrial ? pending_trials_ : pending_others_;
}

double WorkloadTuner::FallbackRatio() const {
  for (const auto& [ratio, schedule] : search_.Best(SIZE_MAX)) {
    if (schedule == space_->fallback()) return ratio;
  }
  return 1;
}

// A bound is never quite reached, nor is it sure: data may come from a nearer cache.
double WorkloadTuner::RecoverableSeconds() const {
  constexpr double kLeastShare = 0.1;
  const double best = anchor_seconds_ * winner().ratio;
  if (!context_.roofline) return best;
  const double bound = context_.roofline->LeastSeconds(flops_ * winner_arithmetic_share_, bytes_);
  return std::max(best - bound, kLeastShare * best);
}

std::vector<Schedule> WorkloadTuner::Contenders() const {
  std::vector<Schedule> leaders;
  for (const Record& record : records_) {
    if (record.anchor != anchor_) continue;
    if (record.schedule == anchor_ || record.ratio >= 1 || leaders.size() == kFinalists) break;
    leaders.push_back(record.schedule);
  }
  std::erase_if(leaders, [&](const Schedule& leader) { return timed_in_model_.contains(leader); });
  return leaders;
}

std::optional<Job> WorkloadTuner::MakeJob(const Experiment& experiment, Candidate candidate) {
  const bool is_new_code = code_hashes_.insert(HashOf(candidate)).second;
  if (experiment.purpose == Purpose::kTrial && !is_new_code) return std::nullopt;
  if (!problem_) problem_ = BuildProblem(workload_, context_.target, context_.seed);
  Job job{.threads = context_.target.threads,
          .problem = *problem_,
          .candidate = std::move(candidate),
          .model_bytes = context_.model_bytes,
          .min_runs = 3,
          .min_seconds = 0.005};
  if (experiment.purpose == Purpose::kAnchor) return job;
  if (!has_record() || experiment.anchor != anchor_) return std::nullopt;

  job.anchor = Build(anchor_);
  // Long kernels average out noise within one run, and so get fewer.
  const auto runs = [&](double seconds, double least, double most) {
    return static_cast<int>(std::clamp(seconds / anchor_seconds_, least, most));
  };
  if (experiment.purpose == Purpose::kTrial) {
    job.min_runs = runs(0.04, 1, 5);
    job.give_up_ratio = winner().ratio * kClearLoss;
  } else {
    job.min_runs = runs(0.3, 3, 15);
    job.min_seconds = 0.03;
  }
  return job;
}

void WorkloadTuner::Conclude(const Experiment& experiment, const Trial& trial) {
  --Pending(experiment.purpose);
  Learn(trial);
  const Measurement& result = trial.measurement;
  if (experiment.purpose == Purpose::kAnchor) anchor_attempts_.push_back(trial);
  if (has_record()) anchor_attempts_.clear();
  if (experiment.purpose != Purpose::kTrial) return;
  // Only one that looks better than the winner can be asked for again.
  if (result.outcome != Outcome::kOk || !has_record() || result.ratio >= winner().ratio)
    candidates_.Forget(trial.schedule);
  ++trials_unreviewed_;
  if (result.outcome == Outcome::kOk &&
      (!best_unreviewed_ || result.ratio < best_unreviewed_->first)) {
    best_unreviewed_.emplace(result.ratio, trial.schedule);
  }
}

void WorkloadTuner::Abandon(const Experiment& experiment) {
  --Pending(experiment.purpose);
  candidates_.Forget(experiment.schedule);
}

void WorkloadTuner::Learn(const Trial& trial) {
  const Measurement& result = trial.measurement;
  cost_model_.Learn(trial);
  if (!trial.device.empty()) device_ = trial.device;
  if (trial.timing == Timing::kInModel) {
    if (trial.anchor == anchor_) timed_in_model_.insert(trial.schedule);
    return;
  }
  const bool comparable = result.outcome == Outcome::kOk && trial.anchor == anchor_;
  const bool is_new = tried_.insert(trial.schedule).second || anchor_times_.empty();
  search_.Observe(trial.schedule, comparable ? std::optional(result.ratio) : std::nullopt);
  if (comparable && is_new) {
    anchor_times_.push_back(result.seconds / result.ratio);
    anchor_seconds_ = Median(anchor_times_);
  }
  if (trial.timing == Timing::kBrief && result.outcome == Outcome::kOk) return;

  decisive_.push_back(trial);
  records_ = RankRecords(decisive_);
  if (has_record()) winner_arithmetic_share_ = space_->ArithmeticShare(winner().schedule);
  for (const Record& record : records_) {
    if (record.anchor == anchor_) search_.Observe(record.schedule, record.ratio);
  }
  if (!records_.empty() && winner().ratio < ratio_at_progress_ * kProgress) {
    ratio_at_progress_ = winner().ratio;
    trials_at_progress_ = trials();
  }
}

std::vector<double> WorkloadTuner::Predict(const std::vector<Schedule>& schedules) {
  const double anchor = space_->EstimateCycles(has_record() ? anchor_ : space_->fallback());
  std::vector<CostModel::Question> questions;
  questions.reserve(schedules.size());
  for (const Schedule& schedule : schedules)
    questions.push_back({&schedule, space_->EstimateCycles(schedule) / anchor});
  return cost_model_.Predict(key_, questions);
}

int WorkloadTuner::ConfirmationsOf(const Schedule& schedule) const {
  return static_cast<int>(std::ranges::count(decisive_, schedule, &Trial::schedule));
}

}  // namespace tunesmith
