#include "client/tuning/summary.h"

#include "client/output/table.h"
#include "support/key_summary.h"
#include "support/text.h"

namespace tunesmith {

Json ResultFields(const TuningResult& result, const Target& target) {
  Json list = Json::array();
  std::map<std::string_view, size_t> places;
  for (const std::vector<TunedTask>& portfolio : result.tasks) {
    for (const TunedTask& tuned : portfolio) {
      const auto [place, is_new] = places.emplace(tuned.key(), list.size());
      if (!is_new) {
        Json& uses = list[place->second]["uses"];
        uses = uses.get<int64_t>() + tuned.task->uses;
        continue;
      }
      list.push_back(
          {{"key", tuned.key()},
           {"target", target.name},
           {"threads", target.threads},
           {"uses", tuned.task->uses},
           {"flops", FlopsOf(tuned.task->workload)},
           {"trials", tuned.trials},
           {"schedule", ToString(tuned.winner.schedule)},
           {"untuned_ms", tuned.untuned_seconds() * 1e3},
           {"tuned_ms", tuned.tuned_seconds() * 1e3},
           {"bound_ms", tuned.bound_seconds ? Json(*tuned.bound_seconds * 1e3) : Json()}});
    }
  }
  return {{"trials", result.new_trials},
          {"total_trials", result.total_trials},
          {"target", target.name},
          {"threads", target.threads},
          {"workloads", list}};
}

std::string WorkloadTable(const Json& workloads) {
  Table table = {{"uses", "trials", "untuned ms", "GFLOP/s", "tuned ms", "GFLOP/s", "workload"}};
  for (const Json& item : workloads) {
    const double untuned = item["untuned_ms"].get<double>() / 1e3;
    const double tuned = item["tuned_ms"].get<double>() / 1e3;
    table.push_back({item["uses"].dump(), item["trials"].dump(), Milliseconds(untuned),
                     Gflops(item["flops"], untuned), Milliseconds(tuned),
                     Gflops(item["flops"], tuned), BriefKey(item["key"].get<std::string>())});
  }
  return FormatTable(table);
}

std::string DescribeTrials(const TuningResult& result, int64_t failures,
                           const DatabaseOptions& database) {
  constexpr const char* kEndings[] = {"", "; stopped at the time limit",
                                      "; stopped early, as no workload was still improving",
                                      "; every schedule has been tried"};
  const auto& [file, server] = database;
  return fmt::format(
      "{} measured{}, {} in {}{}", Count(result.new_trials, "trial"),
      failures > 0 ? fmt::format(" ({} failed)", failures) : "", result.total_trials,
      server ? "the database of " + ToString(server->address) : Printable(file.path().string()),
      kEndings[static_cast<int>(result.ending)]);
}

}  // namespace tunesmith
