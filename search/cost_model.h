#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "search/boosted_trees.h"
#include "support/trial.h"

namespace tunesmith {

// Learns from the trials of all workloads how far the analytical estimate is off, given a
// schedule's decisions, its workload's sizes and the target. With too few trials it is the
// estimate.
class CostModel {
 public:
  struct Question {
    const Schedule* schedule;
    double estimate;  // As a ratio to that of the workload's anchor.
  };

  void Learn(const Trial& trial);

  // Costs that compare within one key. Trains first, if enough has been learnt since it last did.
  std::vector<double> Predict(const Key& key, const std::vector<Question>& questions);

 private:
  using Features = std::vector<std::pair<std::string, float>>;

  struct Sample {
    double estimate = 0;
    double log_ratios = 0;  // Their sum,
    double weight = 0;      // in which a confirmation counts for more.

    double LogRatio() const { return log_ratios / weight; }
  };
  // Only times that were taken in turns with one anchor compare, whatever the machine's drift.
  using Group = std::map<Schedule, Sample>;

  void Train();
  void AddRow(FeatureTable& table, const Features& workload, const Question& question) const;

  std::map<std::pair<Key, Schedule>, Group> groups_;
  size_t samples_ = 0;
  size_t samples_at_training_ = 0;
  std::map<std::string, size_t, std::less<>> columns_;  // Of the trees.
  std::optional<BoostedTrees> trees_;
};

}  // namespace tunesmith
