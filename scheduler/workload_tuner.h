#pragma once

#include <deque>
#include <memory>
#include <set>
#include <vector>

#include "compiler/choose_schedules.h"
#include "measure/measurer.h"
#include "scheduler/candidate_cache.h"
#include "search/cost_model.h"
#include "search/search.h"
#include "support/roofline.h"
#include "tunedb/store.h"

namespace tunesmith {

// What the tuners of one run share.
struct TuningContext {
  Target target;
  Store& store;
  Measurer& measurer;
  uint64_t seed = 0;
  int build_threads = 1;
  Strategy strategy = Strategy::kEvolution;
  std::optional<Roofline> roofline;  // Without one, all of a kernel's time counts as recoverable.
  std::function<void(const Trial&)> on_stored;
};

// The distinct schedules among `trials` that this version can still build, and that had their turn.
int64_t CountUsableTrials(const ScheduleSpace& space, const std::vector<Trial>& trials);

// A measurement that a tuner wants made.
struct Experiment {
  enum class Purpose : uint8_t { kAnchor, kRival, kTrial, kConfirmation };

  // Whether it is made whatever the limits.
  bool required() const { return purpose == Purpose::kAnchor || purpose == Purpose::kRival; }

  Purpose purpose;
  Schedule schedule;
  Schedule anchor;
};

// Tunes one workload, starting from whatever the database holds for it. It only asks for
// experiments and learns from them, so any number may be under way, and end in any order. Each one
// that it hands out has to come back, through Conclude or Abandon.
class WorkloadTuner {
 public:
  // `model_bytes` is as in a job. `near` has the records of its key and of the nearest others.
  WorkloadTuner(const Workload& workload, int64_t model_bytes, const TuningContext& context,
                CostModel& cost_model, const std::vector<Record>& near);

  // An attempt at a first record, if one is needed now. Throws the real error once too many failed.
  std::optional<Experiment> NextAnchor();

  // A stored leader that has yet to meet this anchor: under another anchor, or under an older
  // version of its sketch. This and the next three need a record.
  std::optional<Experiment> NextRival();

  // Up to `count` new candidates.
  std::vector<Experiment> NextTrials(int64_t count, Search::Phase phase);

  // The best of the latest trials, if it promised progress. Confirming as it goes keeps luck out of
  // the search, and leaves a stopped run with its gains.
  std::optional<Experiment> NextPromising();

  // The best candidates again, one at a time, until the winner's lead has been seen more than once.
  std::optional<Experiment> NextFinalist();

  // May be called on several threads at once.
  Candidate Build(const Schedule& schedule) { return candidates_.Get(schedule); }

  // Nothing if the experiment has no point: its anchor has failed since, or the very same code has
  // been measured under another schedule.
  std::optional<Job> MakeJob(const Experiment& experiment, Candidate candidate);

  void Conclude(const Experiment& experiment, const Trial& trial);
  void Abandon(const Experiment& experiment);

  const Key& key() const { return key_; }
  int64_t model_bytes() const { return model_bytes_; }
  const std::shared_ptr<const ScheduleSpace>& space() const { return space_; }
  int64_t trials() const { return std::ssize(now_.tried); }
  int64_t pending_trials() const { return pending_trials_; }
  int64_t trials_since_progress() const { return trials() - now_.trials_at_progress; }
  bool awaits_rivals() const { return pending_rivals_ > 0; }
  bool exhausted() const { return exhausted_; }
  bool has_record() const { return !now_.records.empty(); }

  // These need a record, and judge by timings of the kernel alone, against this anchor.
  const Record& winner() const { return now_.records.front(); }
  double anchor_seconds() const { return now_.anchor_seconds; }
  const Schedule& anchor() const { return now_.anchor; }
  const std::string& device() const { return device_; }
  double FallbackRatio() const;
  // The least time that the hardware allows the winner's method, if that is known.
  std::optional<double> BoundSeconds() const;
  // The winner's time less that.
  double RecoverableSeconds() const;
  // What has yet to be timed in a model: the leading schedules that beat the anchor, and after the
  // first of them a near-winner that splits its output among threads in another way.
  std::vector<Schedule> Contenders() const;

 private:
  using Purpose = Experiment::Purpose;

  Experiment Ask(Purpose purpose, const Schedule& schedule);
  int64_t& Pending(Purpose purpose);
  std::optional<Schedule> ProposeAnchor();
  [[noreturn]] void FailForWantOfARecord() const;
  void BlameAnchor(const Trial& cut_short);

  void Remember(const Trial& trial);
  void Learn(const Trial& trial);
  void TakeAnchor(Schedule anchor);
  void Weigh(const Trial& trial);
  std::vector<Trial> SoundConfirmations() const;
  std::vector<double> Predict(const std::vector<Schedule>& schedules);
  int ConfirmationsOf(const Schedule& schedule) const;
  std::optional<Schedule> BestOfAnotherSplit() const;

  const Workload& workload_;
  int64_t model_bytes_;
  const TuningContext& context_;
  Key key_;
  double flops_;
  double bytes_;
  CostModel& cost_model_;
  std::shared_ptr<const ScheduleSpace> space_;
  Search search_;
  CandidateCache candidates_;
  std::optional<Problem> problem_;

  std::vector<Trial> history_;  // The stored trials that are of use, then this run's.
  FaultyCode faulty_;
  std::set<size_t> code_hashes_;        // Of this run's trials.
  std::string device_;                  // Of the latest trial.
  std::vector<Trial> anchor_attempts_;  // Since it last had a record.
  std::optional<Schedule> heir_;        // Of the winner under an older version of its sketch.
  int64_t pending_trials_ = 0;
  int64_t pending_rivals_ = 0;
  int64_t pending_others_ = 0;
  int64_t trials_unreviewed_ = 0;
  bool exhausted_ = false;

  // What the history comes to under one anchor.
  struct Standing {
    Schedule anchor;                   // Empty while there is none.
    std::vector<double> anchor_times;  // One from each trial, since any one may be disturbed.
    double anchor_seconds = 0;
    std::set<Schedule> tried;  // Under any anchor.
    std::set<Schedule> timed_in_model;
    // The long timings and the failures, which are all that ranking needs.
    std::vector<Trial> decisive;
    std::vector<Record> records;
    std::deque<Schedule> rivals;  // Leaders under other anchors.
    std::optional<std::pair<double, Schedule>> best_unreviewed;
    double winner_arithmetic_share = 1;
    double ratio_at_progress = 1;
    int64_t trials_at_progress = 0;
  };
  Standing now_;
};

}  // namespace tunesmith
