#pragma once

#include <set>
#include <vector>

#include "compiler/choose_schedules.h"
#include "measure/measurer.h"
#include "search/search.h"
#include "tunedb/store.h"

namespace tunesmith {

// What the tuners of one model's workloads share.
struct TuningContext {
  Target target;
  Store& store;
  Measurer& measurer;
  uint64_t seed = 0;
  int64_t model_bytes = 0;
  int build_threads = 1;
  std::function<void(const Trial&)> on_stored;
};

// The distinct schedules among `trials` that this version can still build.
int64_t CountUsableTrials(const ScheduleSpace& space, const std::vector<Trial>& trials);

// Tunes one workload, starting from whatever the database holds for it. Every measurement is stored
// as soon as it is made.
class WorkloadTuner {
 public:
  WorkloadTuner(const Workload& workload, const TuningContext& context);

  // Makes sure that there is a record. Throws the real error if no schedule works.
  void EnsureRecord();

  // Measures up to `count` new candidates, for as long as `go_on` holds.
  void RunTrials(int64_t count, const std::function<bool()>& go_on);

  // Times the best candidates again, until the winner's lead has been seen more than once.
  void ConfirmFinalists(const std::function<bool()>& go_on);

  int64_t trials() const { return std::ssize(tried_); }
  int64_t trials_since_progress() const { return trials() - trials_at_progress_; }
  bool exhausted() const { return exhausted_; }

  // These need a record.
  const Record& winner() const { return records_.front(); }
  double anchor_seconds() const { return anchor_seconds_; }
  double FallbackRatio() const;

 private:
  enum class Purpose : uint8_t { kAnchor, kTrial, kConfirmation };
  struct Built {
    Schedule schedule;
    std::optional<Candidate> code;
    std::string error;
  };

  Built Build(const Schedule& schedule) const;
  Measurement Measure(const Built& built, Purpose purpose);
  Job MakeJob(const Candidate& candidate, Purpose purpose);
  void Learn(const Trial& trial);
  int ConfirmationsOf(const Schedule& schedule) const;

  const Workload& workload_;
  const TuningContext& context_;
  Key key_;
  ScheduleSpace space_;
  Search search_;
  std::optional<Problem> problem_;

  Schedule anchor_;
  std::optional<Candidate> anchor_code_;
  std::vector<double> anchor_times_;  // One from each trial, since any one may be disturbed.
  double anchor_seconds_ = 0;

  std::set<Schedule> tried_;
  std::vector<Trial>
      decisive_;  // The confirmations and failures, which are all that ranking needs.
  std::vector<Record> records_;
  double ratio_at_progress_ = 1;
  int64_t trials_at_progress_ = 0;
  bool exhausted_ = false;
};

}  // namespace tunesmith
