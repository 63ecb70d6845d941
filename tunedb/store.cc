#include "tunedb/store.h"

#include <algorithm>
#include <tuple>

#include "support/interrupt.h"

namespace tunesmith {

std::vector<KeySummary> AllSummaries(Store& store) {
  std::vector<KeySummary> summaries;
  int64_t cursor = 0;
  do {
    const SummaryPage page = store.Summaries(cursor);
    summaries.insert(summaries.end(), page.summaries.begin(), page.summaries.end());
    cursor = page.next;
  } while (cursor != 0);
  std::ranges::sort(summaries, {}, [](const KeySummary& summary) {
    return std::tie(summary.key.target, summary.key.threads, summary.key.workload);
  });
  return summaries;
}

void ForEachRow(Store& store, const RowSink& sink) {
  for (const KeySummary& summary : AllSummaries(store)) {
    ThrowIfInterrupted();
    std::vector<Trial> trials = store.Trials(summary.key);
    std::ranges::sort(trials, {},
                      [](const Trial& trial) { return std::tie(trial.created_at, trial.id); });
    for (Trial& trial : trials) sink(std::move(trial));
  }
  for (Miss& miss : store.Misses()) sink(std::move(miss));
}

}  // namespace tunesmith
