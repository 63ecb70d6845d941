#include "search/cost_model.h"

#include <algorithm>
#include <cmath>

#include "support/arithmetic.h"
#include "support/error.h"
#include "support/key_summary.h"

namespace tunesmith {
namespace {

constexpr size_t kSamplesBetweenTrainings = 16;
constexpr double kGrowthBetweenTrainings = 0.04;
constexpr double kWeightOfAConfirmation = 3;
constexpr char kEstimate[] = "estimate";

// They come from the key, which is all that the database has of other models' workloads.
std::vector<std::pair<std::string, float>> FeaturesOf(const Key& key) {
  std::vector<std::pair<std::string, float>> features = {{"target " + key.target, 1},
                                                         {"threads", key.threads}};
  const std::optional<WorkloadKey> workload = ParseWorkloadKey(key.workload);
  if (!workload) return features;
  for (const Operation* operation : MainOperations(*workload))
    features.emplace_back("operator " + operation->name, 1);
  features.emplace_back("operators", workload->operations.size());
  const auto add_shape = [&](const char* name, const std::vector<TensorType>& types, size_t index) {
    const auto dims = index < types.size() ? AsIntegers(types[index].shape) : std::nullopt;
    if (!dims || dims->size() < 2) return;
    float elements = 1;
    for (const int64_t dim : *dims) elements *= static_cast<float>(dim);
    features.emplace_back(fmt::format("{} elements", name), elements);
    features.emplace_back(fmt::format("{} channels", name), (*dims)[1]);
    features.emplace_back(fmt::format("{} width", name), dims->back());
  };
  add_shape("first", workload->inputs, 0);
  add_shape("second", workload->inputs, 1);
  add_shape("output", workload->results, 0);
  return features;
}

}  // namespace

void CostModel::Learn(const Trial& trial) {
  if (trial.measurement.outcome != Outcome::kOk || trial.estimate <= 0) return;
  Sample& sample = groups_[{trial.key, trial.anchor}][trial.schedule];
  samples_ += sample.weight == 0 ? 1 : 0;
  const double weight = trial.timing == Timing::kBrief ? 1 : kWeightOfAConfirmation;
  sample.estimate = trial.estimate;
  sample.log_ratios += weight * std::log(trial.measurement.ratio);
  sample.weight += weight;
}

std::vector<double> CostModel::Predict(const Key& key, const std::vector<Question>& questions) {
  const auto due =
      static_cast<size_t>(static_cast<double>(samples_at_training_) * kGrowthBetweenTrainings);
  if (samples_ - samples_at_training_ >= std::max(kSamplesBetweenTrainings, due)) Train();
  std::vector<double> costs(questions.size());
  std::ranges::transform(questions, costs.begin(), &Question::estimate);
  if (!trees_ || questions.empty()) return costs;

  const Features workload = FeaturesOf(key);
  FeatureTable table{columns_.size()};
  for (const Question& question : questions) AddRow(table, workload, question);
  const std::vector<float> errors = trees_->Predict(table);
  for (size_t index = 0; index < costs.size(); ++index) costs[index] *= std::exp(errors[index]);
  return costs;
}

// Each group's errors are taken around their own median, since its anchor's estimate is off too.
// Slow schedules weigh less: it matters little how slow they are.
void CostModel::Train() {
  samples_at_training_ = samples_;
  const auto name = [&](const std::string& column) { columns_.emplace(column, columns_.size()); };
  name(kEstimate);
  for (const auto& [pair, group] : groups_) {
    for (const auto& [feature, value] : FeaturesOf(pair.first)) name(feature);
    for (const auto& [schedule, sample] : group) {
      name(schedule.sketch);
      for (const auto& [decision, value] : schedule.decisions) name(decision);
    }
  }

  FeatureTable table{columns_.size()};
  std::vector<float> labels;
  std::vector<float> weights;
  for (const auto& [pair, group] : groups_) {
    const auto anchor = group.find(pair.second);
    if (anchor == group.end() || group.size() < 2) continue;
    const Features workload = FeaturesOf(pair.first);
    std::vector<double> errors;
    double best = 0;
    for (const auto& [schedule, sample] : group) {
      const double estimate = sample.estimate / anchor->second.estimate;
      AddRow(table, workload, {&schedule, estimate});
      errors.push_back(sample.LogRatio() - std::log(estimate));
      best = std::min(best, sample.LogRatio());
    }
    const double middle = Median(errors);
    for (const double error : errors)
      labels.push_back(static_cast<float>(std::clamp(error - middle, -1.0, 1.0)));
    for (const auto& [schedule, sample] : group)
      weights.push_back(
          static_cast<float>(std::max(0.2, std::exp(2 * (best - sample.LogRatio())))));
  }
  trees_.reset();
  if (!labels.empty()) trees_.emplace(table, labels, weights);
}

void CostModel::AddRow(FeatureTable& table, const Features& workload,
                       const Question& question) const {
  const size_t start = table.values.size();
  table.values.resize(start + table.columns, NAN);
  const auto set = [&](std::string_view name, double value) {
    if (const auto column = columns_.find(name); column != columns_.end())
      table.values[start + column->second] = static_cast<float>(std::clamp(value, -1e30, 1e30));
  };
  for (const auto& [name, value] : workload) set(name, value);
  set(kEstimate, question.estimate);
  set(question.schedule->sketch, 1);
  for (const auto& [name, value] : question.schedule->decisions)
    set(name, static_cast<double>(value));
}

}  // namespace tunesmith
