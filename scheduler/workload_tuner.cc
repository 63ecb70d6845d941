#include "scheduler/workload_tuner.h"

#include <algorithm>

#include "compiler/jobs.h"
#include "support/arithmetic.h"
#include "support/parallel.h"
#include "tunedb/ranking.h"

namespace tunesmith {
namespace {

constexpr int kAttemptsAtFirstRecord = 8;
constexpr size_t kFinalists = 3;
constexpr int kConfirmationsOfWinner = 3;
constexpr double kProgress = 0.98;  // A ratio this far below the best counts as progress,
constexpr double kClearLoss = 1.2;  // and one this far above it as a clear loss.

std::vector<Schedule> HintsFor(const ScheduleSpace& space, const std::vector<Record>& records) {
  std::vector<Schedule> hints;
  for (const Record& record : records) {
    if (std::optional<Schedule> adapted = space.Adapt(record.schedule)) hints.push_back(*adapted);
  }
  return hints;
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

WorkloadTuner::WorkloadTuner(const Workload& workload, const TuningContext& context)
    : workload_(workload),
      context_(context),
      key_(KeyFor(workload, context.target)),
      space_(workload, context.target),
      search_(space_, context.seed ^ std::hash<std::string>()(workload.key),
              HintsFor(space_, context.store.Lookup({key_}, Neighbours::kAlways)[0])) {
  // Ratios compare only under one anchor, so a later run keeps the anchor of the one before.
  const std::vector<Trial> stored = Usable(space_, context.store.Trials(key_));
  if (const std::vector<Record> records = RankRecords(stored); !records.empty()) {
    anchor_ = space_.Contains(records[0].anchor) ? records[0].anchor : records[0].schedule;
  }
  for (const Trial& trial : stored) Learn(trial);
  if (anchor_seconds_ == 0 && !records_.empty()) anchor_seconds_ = winner().seconds;
}

void WorkloadTuner::EnsureRecord() {
  if (!records_.empty()) return;
  std::optional<Measurement> first_failure;
  std::vector<Schedule> next = {space_.fallback()};
  int attempts = 0;
  for (; attempts < kAttemptsAtFirstRecord && !next.empty();
       ++attempts, next = search_.Propose(1)) {
    anchor_ = next[0];
    const Measurement result = Measure(Build(anchor_), Purpose::kAnchor);
    if (!records_.empty()) return;
    if (!first_failure && result.outcome != Outcome::kOk) first_failure = result;
  }
  const Measurement failure =
      first_failure.value_or(Measurement{Outcome::kWrong, "it has failed before"});
  Fail(failure.outcome == Outcome::kWrong ? Status::kWrongResult : Status::kInternal,
       "every trial failed ({} tried) for workload\n  {}\n  the first: {}: {}", attempts,
       key_.workload, Name(failure.outcome), failure.cause);
}

void WorkloadTuner::RunTrials(int64_t count, const std::function<bool()>& go_on) {
  const std::vector<Schedule> proposals = search_.Propose(count);
  exhausted_ = proposals.size() < count;
  // All are built first, since nothing may compile on the cores that are being timed.
  std::vector<Built> batch(proposals.size());
  ForEachInParallel(batch.size(), context_.build_threads,
                    [&](size_t i) { batch[i] = Build(proposals[i]); });

  const Built* best = nullptr;
  double best_ratio = winner().ratio * kProgress;
  for (const Built& built : batch) {
    if (!go_on()) return;
    const Measurement result = Measure(built, Purpose::kTrial);
    if (result.outcome == Outcome::kOk && result.ratio < best_ratio) {
      best = &built;
      best_ratio = result.ratio;
    }
  }
  // Confirming as it goes keeps luck out of the search, and leaves a stopped run with its gains.
  if (best != nullptr && go_on()) Measure(*best, Purpose::kConfirmation);
}

void WorkloadTuner::ConfirmFinalists(const std::function<bool()>& go_on) {
  const auto next_finalist = [&]() -> std::optional<Schedule> {
    for (const auto& [ratio, schedule] : search_.Best(kFinalists)) {
      if (ratio < winner().ratio && ConfirmationsOf(schedule) == 0) return schedule;
    }
    const Schedule& leader = winner().schedule;
    if (leader != anchor_ && ConfirmationsOf(leader) < kConfirmationsOfWinner) return leader;
    return std::nullopt;
  };
  for (std::optional<Schedule> finalist; go_on() && (finalist = next_finalist());) {
    Measure(Build(*finalist), Purpose::kConfirmation);
  }
}

double WorkloadTuner::FallbackRatio() const {
  for (const auto& [ratio, schedule] : search_.Best(SIZE_MAX)) {
    if (schedule == space_.fallback()) return ratio;
  }
  return 1;
}

WorkloadTuner::Built WorkloadTuner::Build(const Schedule& schedule) const {
  try {
    return {schedule, BuildCandidate(space_.Lower(schedule), context_.target)};
  } catch (const std::logic_error& error) {
    return {schedule, std::nullopt, error.what()};
  }
}

Job WorkloadTuner::MakeJob(const Candidate& candidate, Purpose purpose) {
  if (!problem_) problem_ = BuildProblem(workload_, context_.target, context_.seed);
  Job job{.threads = context_.target.threads,
          .problem = *problem_,
          .candidate = candidate,
          .model_bytes = context_.model_bytes,
          .min_runs = 3,
          .min_seconds = 0.005};
  if (purpose == Purpose::kAnchor) return job;

  if (!anchor_code_) anchor_code_ = BuildCandidate(space_.Lower(anchor_), context_.target);
  job.anchor = anchor_code_;
  // Long kernels average out noise within one run, and so get fewer.
  const auto runs = [&](double seconds, double least, double most) {
    return static_cast<int>(std::clamp(seconds / anchor_seconds_, least, most));
  };
  if (purpose == Purpose::kTrial) {
    job.min_runs = runs(0.04, 1, 5);
    job.give_up_ratio = winner().ratio * kClearLoss;
  } else {
    job.min_runs = runs(0.3, 3, 15);
    job.min_seconds = 0.03;
  }
  return job;
}

// The anchor's own ratio is one by definition, so its first measurement is a confirmation already.
Measurement WorkloadTuner::Measure(const Built& built, Purpose purpose) {
  const Trial trial{.id = NewId(),
                    .key = key_,
                    .device = context_.measurer.Device(),
                    .schedule = built.schedule,
                    .anchor = anchor_,
                    .confirmation = purpose != Purpose::kTrial,
                    .measurement = built.code
                                       ? context_.measurer.Measure(MakeJob(*built.code, purpose))
                                       : Measurement{Outcome::kNotBuilt, built.error}};
  context_.store.Add({trial});
  Learn(trial);
  if (context_.on_stored) context_.on_stored(trial);
  // If the one schedule with a record has just failed, another has to take its place.
  if (purpose != Purpose::kAnchor && records_.empty()) {
    anchor_code_.reset();
    EnsureRecord();
  }
  return trial.measurement;
}

void WorkloadTuner::Learn(const Trial& trial) {
  const Measurement& result = trial.measurement;
  const bool comparable = result.outcome == Outcome::kOk && trial.anchor == anchor_;
  const bool is_new = tried_.insert(trial.schedule).second || anchor_times_.empty();
  search_.Observe(trial.schedule, comparable ? std::optional(result.ratio) : std::nullopt);
  if (comparable && is_new) {
    anchor_times_.push_back(result.seconds / result.ratio);
    anchor_seconds_ = Median(anchor_times_);
  }
  if (!trial.confirmation && result.outcome == Outcome::kOk) return;

  decisive_.push_back(trial);
  records_ = RankRecords(decisive_);
  for (const Record& record : records_) {
    if (record.anchor == anchor_) search_.Observe(record.schedule, record.ratio);
  }
  if (!records_.empty() && winner().ratio < ratio_at_progress_ * kProgress) {
    ratio_at_progress_ = winner().ratio;
    trials_at_progress_ = trials();
  }
}

int WorkloadTuner::ConfirmationsOf(const Schedule& schedule) const {
  return static_cast<int>(std::ranges::count(decisive_, schedule, &Trial::schedule));
}

}  // namespace tunesmith
