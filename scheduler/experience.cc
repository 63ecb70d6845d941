#include "scheduler/experience.h"

#include <set>

namespace tunesmith {
namespace {

constexpr size_t kMaxTrials = 4000;
constexpr int kMaxPages = 10;
constexpr int64_t kFewestTrials = 4;

}  // namespace

void LearnFromOthers(CostModel& model, Store& store, const std::vector<Key>& own,
                     const std::vector<std::vector<Record>>& near) {
  if (own.empty()) return;
  std::set<Key> taken(own.begin(), own.end());
  size_t trials = 0;
  const auto take = [&](const Key& key) {
    if (trials >= kMaxTrials || !taken.insert(key).second) return;
    for (const Trial& trial : store.Trials(key)) {
      model.Learn(trial);
      ++trials;
    }
  };
  for (const std::vector<Record>& records : near) {
    for (const Record& record : records) take(record.key);
  }
  int64_t cursor = 0;
  for (int page = 0; page < kMaxPages && trials < kMaxTrials && (page == 0 || cursor != 0);
       ++page) {
    const SummaryPage summaries = store.Summaries(cursor);
    for (const KeySummary& summary : summaries.summaries) {
      if (summary.key.target == own[0].target && summary.trials >= kFewestTrials) take(summary.key);
    }
    cursor = summaries.next;
  }
}

}  // namespace tunesmith
