#include "scheduler/workload_tuner.h"

#include <algorithm>
#include <tuple>

#include "compiler/jobs.h"
#include "scheduler/thread_split.h"
#include "support/arithmetic.h"
#include "support/text.h"
#include "tunedb/ranking.h"

namespace tunesmith {
namespace {

constexpr size_t kAttemptsAtFirstRecord = 8;
constexpr int kFailuresOfTheReference = 2;
constexpr int64_t kTrialsBetweenReviews = 8;
constexpr size_t kFinalists = 3;
constexpr int kConfirmationsOfLeader = 2;

constexpr double kProgress = 0.98;  // A ratio this far below the best counts as progress,
constexpr double kClearLoss = 1.2;  // and one this far above it as a clear loss.

// A near-winner is one of so many fastest, and loses by no more than this.
constexpr size_t kNearWinners = 16;
constexpr double kNearLoss = 1.1;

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

// A schedule whose trial was cut short by other code is still to be tried.
std::vector<Trial> Usable(const ScheduleSpace& space, std::vector<Trial> trials) {
  std::erase_if(trials, [&](const Trial& trial) {
    return !space.Contains(trial.schedule) || CulpritOf(trial.measurement) != Culprit::kCandidate;
  });
  return trials;
}

// What has become of a key's best schedule that this version cannot build as it stands.
std::optional<Schedule> HeirIn(const ScheduleSpace& space, const Key& key,
                               const std::vector<Record>& records) {
  for (const Record& record : records) {
    if (record.key != key || space.Contains(record.schedule)) continue;
    if (std::optional<Schedule> adapted = space.Adapt(record.schedule)) return adapted;
  }
  return std::nullopt;
}

}  // namespace

int64_t CountUsableTrials(const ScheduleSpace& space, const std::vector<Trial>& trials) {
  std::set<Schedule> distinct;
  for (const Trial& trial : Usable(space, trials)) distinct.insert(trial.schedule);
  return std::ssize(distinct);
}

WorkloadTuner::WorkloadTuner(const Workload& workload, int64_t model_bytes,
                             const TuningContext& context, CostModel& cost_model,
                             const std::vector<Record>& near)
    : workload_(workload),
      model_bytes_(model_bytes),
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
      candidates_(*space_, context.target),
      faulty_(*space_, context.target),
      heir_(HeirIn(*space_, key_, near)) {
  for (const Trial& trial : Usable(*space_, context.store.Trials(key_))) Remember(trial);
  // Ratios compare only under one anchor, so a run keeps that of the best record, if it can.
  const std::vector<Record> records = RankRecords(SoundConfirmations());
  const auto kept = std::ranges::find_if(records, [&](const Record& record) {
    return space_->Contains(record.anchor) && !faulty_.Bars(record.anchor);
  });
  TakeAnchor(kept != records.end() ? kept->anchor : Schedule());
}

std::optional<Experiment> WorkloadTuner::NextAnchor() {
  if (has_record() || pending_others_ > 0) return std::nullopt;
  const auto failures_of = [&](Culprit culprit, std::optional<Outcome> outcome = {}) {
    return std::ranges::count_if(anchor_attempts_, [&](const Trial& trial) {
      const Measurement& result = trial.measurement;
      return CulpritOf(result) == culprit && (!outcome || result.outcome == outcome);
    });
  };
  // Another schedule would mend neither the reference nor a job that costs workers.
  if (anchor_attempts_.size() == kAttemptsAtFirstRecord ||
      failures_of(Culprit::kReference) == kFailuresOfTheReference ||
      failures_of(Culprit::kCandidate, Outcome::kGivenUp) > 0) {
    FailForWantOfARecord();
  }
  const std::optional<Schedule> next = ProposeAnchor();
  if (!next) FailForWantOfARecord();
  TakeAnchor(*next);
  return Ask(Purpose::kAnchor, *next);
}

// The fallback comes first, so that databases which were tuned apart compare when they are merged.
// Then the best of those that have passed their check, and then new ones.
std::optional<Schedule> WorkloadTuner::ProposeAnchor() {
  const auto may_serve = [&](const Schedule& schedule) {
    const auto failed = [&](const Trial& attempt) {
      return attempt.schedule == schedule && CulpritOf(attempt.measurement) == Culprit::kCandidate;
    };
    return std::ranges::none_of(anchor_attempts_, failed) && !faulty_.Bars(schedule);
  };
  if (may_serve(space_->fallback())) return space_->fallback();
  for (const Record& record : RankRecords(SoundConfirmations())) {
    if (may_serve(record.schedule)) return record.schedule;
  }
  std::set<std::tuple<Schedule, double, Schedule>> checked;
  for (const Trial& trial : history_) {
    if (trial.measurement.outcome == Outcome::kOk)
      checked.emplace(trial.anchor, trial.measurement.ratio, trial.schedule);
  }
  for (const auto& [anchor, ratio, schedule] : checked) {
    if (may_serve(schedule)) return schedule;
  }
  for (std::vector<Schedule> fresh; !(fresh = search_.Propose(1)).empty();) {
    if (may_serve(fresh[0])) return fresh[0];
  }
  return std::nullopt;
}

void WorkloadTuner::FailForWantOfARecord() const {
  std::vector<Trial> failed = anchor_attempts_;
  if (failed.empty()) std::ranges::copy_if(history_, std::back_inserter(failed), Disqualifies);
  Check(!failed.empty(), "a workload has no schedule");
  const Trial& last = failed.back();
  const Outcome outcome = last.measurement.outcome;
  if (CulpritOf(last.measurement) == Culprit::kReference) {
    Fail(Status::kInternal, "cannot check any schedule of workload\n  {}\n  {}", key_.workload,
         Printable(last.measurement.cause));
  }
  // What reached a device and was not built there lacked something of that machine's: memory.
  if (outcome == Outcome::kGivenUp || (outcome == Outcome::kNotBuilt && !last.device.empty())) {
    Fail(Status::kUnavailable, "no worker could measure workload\n  {}\n  {}", key_.workload,
         Printable(last.measurement.cause));
  }
  const Measurement& first = failed.front().measurement;
  const bool gpu_faulted = context_.target.gpu && first.outcome == Outcome::kCrashed;
  const Status otherwise = gpu_faulted ? Status::kUnavailable : Status::kInternal;
  Fail(first.outcome == Outcome::kWrong ? Status::kWrongResult : otherwise,
       "every trial failed ({} tried) for workload\n  {}\n  the first: {}: {}", failed.size(),
       key_.workload, Name(first.outcome), Printable(first.cause));
}

std::vector<Experiment> WorkloadTuner::NextTrials(int64_t count, Search::Phase phase) {
  std::vector<Experiment> experiments;
  for (const Schedule& schedule : search_.Propose(count, phase))
    experiments.push_back(Ask(Purpose::kTrial, schedule));
  exhausted_ = experiments.size() < count;
  return experiments;
}

// Each gets a long timing at once, since only that can make it a record.
std::optional<Experiment> WorkloadTuner::NextRival() {
  if (!now_.rivals.empty()) {
    const Experiment experiment = Ask(Purpose::kRival, now_.rivals.front());
    now_.rivals.pop_front();
    return experiment;
  }
  const std::optional<Schedule> heir = std::exchange(heir_, std::nullopt);
  if (!heir || ConfirmationsOf(*heir) > 0 || faulty_.Bars(*heir)) return std::nullopt;
  search_.Observe(*heir, std::nullopt);
  return Ask(Purpose::kRival, *heir);
}

std::optional<Experiment> WorkloadTuner::NextPromising() {
  if (pending_trials_ > 0 && trials_unreviewed_ < kTrialsBetweenReviews) return std::nullopt;
  trials_unreviewed_ = 0;
  const auto best = std::exchange(now_.best_unreviewed, std::nullopt);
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
  if (leader == now_.anchor || ConfirmationsOf(leader) >= kConfirmationsOfLeader)
    return std::nullopt;
  return Ask(Purpose::kConfirmation, leader);
}

Experiment WorkloadTuner::Ask(Purpose purpose, const Schedule& schedule) {
  ++Pending(purpose);
  return {purpose, schedule, now_.anchor};
}

int64_t& WorkloadTuner::Pending(Purpose purpose) {
  if (purpose == Purpose::kRival) return pending_rivals_;
  return purpose == Purpose::kTrial ? pending_trials_ : pending_others_;
}

double WorkloadTuner::FallbackRatio() const {
  for (const auto& [ratio, schedule] : search_.Best(SIZE_MAX)) {
    if (schedule == space_->fallback()) return ratio;
  }
  return 1;
}

std::optional<double> WorkloadTuner::BoundSeconds() const {
  if (!context_.roofline) return std::nullopt;
  return context_.roofline->LeastSeconds(flops_ * now_.winner_arithmetic_share, bytes_);
}

// A bound is never quite reached, nor is it sure: data may come from a nearer cache.
double WorkloadTuner::RecoverableSeconds() const {
  constexpr double kLeastShare = 0.1;
  const double best = now_.anchor_seconds * winner().ratio;
  return std::max(best - BoundSeconds().value_or(0), kLeastShare * best);
}

std::vector<Schedule> WorkloadTuner::Contenders() const {
  std::vector<Schedule> leaders;
  for (const Record& record : now_.records) {
    if (record.schedule == now_.anchor || record.ratio >= 1 || leaders.size() == kFinalists) break;
    leaders.push_back(record.schedule);
  }
  if (const std::optional<Schedule> other = BestOfAnotherSplit(); other && other != now_.anchor) {
    std::erase(leaders, *other);
    leaders.insert(leaders.begin() + (leaders.empty() ? 0 : 1), *other);
  }
  std::erase_if(leaders,
                [&](const Schedule& leader) { return now_.timed_in_model.contains(leader); });
  return leaders;
}

// Alone, a kernel has no reader to suit, and so cannot show what its split is worth.
std::optional<Schedule> WorkloadTuner::BestOfAnotherSplit() const {
  const int threads = context_.target.threads;
  if (threads == 1) return std::nullopt;
  const auto split_of = [&](const Schedule& schedule) {
    return SplitOf(space_->Lower(schedule).kernel, workload_, threads);
  };
  const ThreadSplit of_winner = split_of(winner().schedule);
  for (const auto& [ratio, schedule] : search_.Best(kNearWinners)) {
    if (ratio > winner().ratio * kNearLoss) break;
    if (split_of(schedule) != of_winner && !faulty_.Bars(schedule)) return schedule;
  }
  return std::nullopt;
}

std::optional<Job> WorkloadTuner::MakeJob(const Experiment& experiment, Candidate candidate) {
  const bool is_new_code = code_hashes_.insert(HashOf(candidate)).second;
  if (experiment.purpose == Purpose::kTrial && !is_new_code) return std::nullopt;
  if (!problem_) problem_ = BuildProblem(workload_, context_.target, context_.seed);
  Job job{.threads = context_.target.threads,
          .problem = *problem_,
          .candidate = std::move(candidate),
          .model_bytes = model_bytes_,
          .min_runs = 3,
          .min_seconds = 0.005};
  if (experiment.purpose == Purpose::kAnchor) return job;
  if (!has_record() || experiment.anchor != now_.anchor) return std::nullopt;

  job.anchor = Build(now_.anchor);
  // Long kernels average out noise within one run, and so get fewer.
  const auto runs = [&](double seconds, double least, double most) {
    return static_cast<int>(std::clamp(seconds / now_.anchor_seconds, least, most));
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
  if (CulpritOf(result) == Culprit::kAnchor) BlameAnchor(trial);
  if (experiment.purpose != Purpose::kTrial) return;
  // Only one that looks better than the winner can be asked for again.
  if (result.outcome != Outcome::kOk || !has_record() || result.ratio >= winner().ratio)
    candidates_.Forget(trial.schedule);
  ++trials_unreviewed_;
  if (result.outcome == Outcome::kOk && trial.anchor == now_.anchor &&
      (!now_.best_unreviewed || result.ratio < now_.best_unreviewed->first)) {
    now_.best_unreviewed.emplace(result.ratio, trial.schedule);
  }
}

void WorkloadTuner::Abandon(const Experiment& experiment) {
  --Pending(experiment.purpose);
  candidates_.Forget(experiment.schedule);
}

void WorkloadTuner::BlameAnchor(const Trial& cut_short) {
  if (faulty_.Bars(cut_short.anchor)) return;
  const Trial fault{.id = NewId(),
                    .key = key_,
                    .device = cut_short.device,
                    .schedule = cut_short.anchor,
                    .anchor = cut_short.anchor,
                    .timing = Timing::kLong,
                    .measurement = {Outcome::kCrashed, cut_short.measurement.cause}};
  context_.store.Add({fault});
  Learn(fault);
}

void WorkloadTuner::Remember(const Trial& trial) {
  history_.push_back(trial);
  cost_model_.Learn(trial);
  if (!trial.device.empty()) device_ = trial.device;
  if (Disqualifies(trial)) faulty_.Add(trial);
}

void WorkloadTuner::Learn(const Trial& trial) {
  Remember(trial);
  const auto barred = [&](const Schedule& schedule) { return faulty_.Bars(schedule); };
  if (Disqualifies(trial) && has_record() && barred(now_.anchor)) {
    TakeAnchor({});
  } else if (Disqualifies(trial) && std::ranges::any_of(now_.records, barred, &Record::schedule)) {
    TakeAnchor(now_.anchor);
  } else {
    Weigh(trial);
  }
}

// Goes through the history afresh. Of the other anchors' ratios it keeps only who led.
void WorkloadTuner::TakeAnchor(Schedule anchor) {
  now_ = {.anchor = std::move(anchor)};
  for (const Trial& trial : history_) search_.Observe(trial.schedule, std::nullopt);
  for (const Trial& trial : history_) Weigh(trial);
  for (Schedule& leader : UnbeatenSchedules(SoundConfirmations())) {
    if (leader != now_.anchor && std::ranges::count(now_.records, leader, &Record::schedule) == 0)
      now_.rivals.push_back(std::move(leader));
  }
}

void WorkloadTuner::Weigh(const Trial& trial) {
  const Measurement& result = trial.measurement;
  const bool passed = result.outcome == Outcome::kOk;
  const bool is_new = now_.tried.insert(trial.schedule).second;
  if (trial.anchor != now_.anchor) return;
  if (trial.timing == Timing::kInModel && passed) {
    now_.timed_in_model.insert(trial.schedule);
    return;
  }
  const bool is_brief = trial.timing == Timing::kBrief;
  const bool counts = passed && (is_brief || !faulty_.Bars(trial.schedule));
  search_.Observe(trial.schedule, counts ? std::optional(result.ratio) : std::nullopt);
  if (passed && (is_new || now_.anchor_times.empty())) {
    now_.anchor_times.push_back(result.seconds / result.ratio);
    now_.anchor_seconds = Median(now_.anchor_times);
  }
  if (is_brief && passed) return;

  // What was tried before an anchor's first record says nothing of a plateau under it.
  if (!has_record()) now_.trials_at_progress = trials() - 1;
  now_.decisive.push_back(trial);
  now_.records = RankRecords(now_.decisive);
  std::erase_if(now_.records, [&](const Record& record) { return faulty_.Bars(record.schedule); });
  if (!has_record()) return;
  now_.winner_arithmetic_share = space_->ArithmeticShare(winner().schedule);
  for (const Record& record : now_.records) search_.Observe(record.schedule, record.ratio);
  if (winner().ratio < now_.ratio_at_progress * kProgress) {
    now_.ratio_at_progress = winner().ratio;
    now_.trials_at_progress = trials();
  }
}

std::vector<Trial> WorkloadTuner::SoundConfirmations() const {
  std::vector<Trial> confirmations;
  std::ranges::copy_if(history_, std::back_inserter(confirmations), [&](const Trial& trial) {
    return Confirms(trial) && !faulty_.Bars(trial.schedule);
  });
  return confirmations;
}

std::vector<double> WorkloadTuner::Predict(const std::vector<Schedule>& schedules) {
  const double anchor = space_->EstimateCycles(has_record() ? now_.anchor : space_->fallback());
  std::vector<CostModel::Question> questions;
  questions.reserve(schedules.size());
  for (const Schedule& schedule : schedules)
    questions.push_back({&schedule, space_->EstimateCycles(schedule) / anchor});
  return cost_model_.Predict(key_, questions);
}

int WorkloadTuner::ConfirmationsOf(const Schedule& schedule) const {
  return static_cast<int>(std::ranges::count(now_.decisive, schedule, &Trial::schedule));
}

}  // namespace tunesmith
