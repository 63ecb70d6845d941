#include "client/report/fleet_page.h"

#include <cmath>

#include "client/output/table.h"
#include "client/report/layout.h"
#include "server/site.h"
#include "support/abridge.h"
#include "support/key_summary.h"
#include "support/processor.h"
#include "support/text.h"

namespace tunesmith {
namespace {

// A table whose first `texts` columns are words, and whose others are numbers.
class Listing {
 public:
  Listing(size_t texts, const std::vector<std::string>& headings) : texts_(texts) {
    for (size_t column = 0; column < headings.size(); ++column)
      head_ += Html(R"(<th class="{}">{}</th>)", ClassOf(column), headings[column]);
  }

  template <typename... Cells>
  void Add(const Cells&... cells) {
    size_t column = 0;
    Html row;
    ((row += Html(R"(<td class="{}">{}</td>)", ClassOf(column++), cells)), ...);
    rows_ += Html("<tr>{}</tr>\n", row);
  }

  // Nothing if it has no rows.
  Html Table() const {
    if (rows_.source().empty()) return {};
    return Html(R"(<table class="listing"><thead><tr>{}</tr></thead><tbody>{}</tbody></table>)",
                head_, rows_);
  }

 private:
  std::string_view ClassOf(size_t column) const { return column < texts_ ? "text" : "number"; }

  size_t texts_;
  Html head_;
  Html rows_;
};

// Anyone who may read can make a key of any length.
Html WorkloadCell(const std::string& key) {
  constexpr size_t kLongest = 4096;
  return Html("<details><summary>{}</summary><code>{}</code></details>", Abridged(BriefKey(key)),
              key.size() <= kLongest ? key : Abridged(key));
}

std::string PlatformOf(const std::string& target, int threads) {
  return NamesGpu(target) ? target : fmt::format("{}, {}", target, Count(threads, "thread"));
}

int64_t CountOf(const FleetView& view, MissState state) {
  return view.miss_counts.contains(state) ? view.miss_counts.at(state) : 0;
}

Html Headline(const FleetView& view) {
  int64_t workers = 0;
  int64_t busy = 0;
  for (const auto& [hardware, load] : view.pools) {
    workers += load.workers;
    busy += load.running;
  }
  const int64_t begun = CountOf(view, MissState::kBegun);
  Html figures = Figure(fmt::format("{} of {}", busy, workers), "workers have a job");
  figures += Figure(std::to_string(view.runs.size()), "runs under way");
  figures += Figure(std::to_string(CountOf(view, MissState::kWaiting) + begun),
                    fmt::format("misses open, {} begun", begun));
  figures += Figure(std::to_string(CountOf(view, MissState::kFailed)), "misses cannot be tuned");
  return Html(R"(<ul class="figures">{}</ul>)", figures);
}

Html WorkerSection(const FleetView& view) {
  Listing pools(2, {"Hardware", "Load", "Workers", "Busy", "Jobs queued"});
  for (const auto& [hardware, load] : view.pools) {
    const Html bar(R"(<span class="bar gauge tuned"><i style="width:{}"></i></span>)",
                   Percent(static_cast<double>(load.running), static_cast<double>(load.workers)));
    pools.Add(Describe(hardware), bar, load.workers, load.running, load.queued);
  }
  Listing workers(4, {"Worker", "Device", "Version", "Working for", "Jobs done"});
  if (view.names) {
    for (const auto& [worker, client, jobs_done] : view.names->workers)
      workers.Add(worker.name, worker.device, worker.release, client, jobs_done);
  }
  return Section("Workers", Html("{}{}", pools.Table(), workers.Table()),
                 view.pools.empty() ? "No worker is connected." : "");
}

Html RunSection(const FleetView& view) {
  Listing runs(3, {"Client", "Hardware", "Kind", "Minutes", "Jobs done", "Running", "Queued"});
  for (const Fleet::Run& run : view.runs) {
    runs.Add(run.client, Describe(run.hardware),
             run.urgency == Urgency::kBackground ? "background" : "interactive",
             fmt::format("{:.1f}", run.seconds / 60), run.jobs_done, run.running, run.queued);
  }
  return Section("Runs under way", runs.Table(),
                 view.runs.empty() ? "Nobody is tuning."
                                   : "A background run waits while its workers have another.");
}

Html MissSections(const FleetView::Names& names) {
  Listing open(4, {"Workload", "Model", "Target", "State", "Builds", "MFLOP"});
  for (const Miss& miss : names.open_misses) {
    open.Add(WorkloadCell(miss.key.workload), miss.model,
             PlatformOf(miss.key.target, miss.key.threads), Name(miss.state), miss.builds,
             fmt::format("{:.6g}", std::round(miss.flops * 1e-5) / 10));
  }
  Html sections =
      Section("Misses", open.Table(),
              names.open_misses.empty()
                  ? "No build is waiting for a workload to be tuned."
                  : "The costliest, by builds times arithmetic. tune --missing tunes them.");
  if (names.failed_misses.empty()) return sections;
  Listing failed(4, {"Workload", "Model", "Target", "Cause", "Builds"});
  for (const Miss& miss : names.failed_misses) {
    failed.Add(WorkloadCell(miss.key.workload), miss.model,
               PlatformOf(miss.key.target, miss.key.threads), miss.cause, miss.builds);
  }
  return sections += Section("Misses that cannot be tuned", failed.Table(),
                             "tune --missing --retry tries them again.");
}

Html GainSection(const FleetView& view) {
  Listing platforms(1, {"Target", "Workloads", "Trials", "Speed-up"});
  for (const auto& [platform, gain] : view.gains) {
    platforms.Add(PlatformOf(platform.target, platform.threads), gain.workloads, gain.trials,
                  fmt::format("{:.2f}×", gain.speedup));
  }
  Listing best(2, {"Workload", "Target", "Trials", "Untuned ms", "Tuned ms", "Speed-up"});
  if (view.names) {
    for (const auto& [key, trials, winner] : view.names->best_gains) {
      best.Add(WorkloadCell(key.workload), PlatformOf(key.target, key.threads), trials,
               Milliseconds(winner->seconds / winner->ratio), Milliseconds(winner->seconds),
               fmt::format("{:.2f}×", 1 / winner->ratio));
    }
  }
  return Section("What tuning has gained", Html("{}{}", platforms.Table(), best.Table()),
                 view.gains.empty()
                     ? "Nothing has been tuned yet."
                     : "Of the newest 200 workloads, over the first schedule "
                       "measured: the geometric mean, then those that save the most.");
}

Html Notice(const FleetView& view, bool may_sign_in) {
  if (view.names) return {};
  return Html(R"(<p class="legend">Names and keys need a read token. {}</p>)",
              may_sign_in ? Html(R"(<a href=".{}"><u>Sign in</u></a>, with it as the password.)",
                                 kSignInPath)
                          : Html("To sign in, come through a tunnel."));
}

}  // namespace

Html FleetPage(const FleetView& view, bool may_sign_in) {
  return Document(
      "Tunesmith's fleet", Html(R"(<meta http-equiv="refresh" content="30">)"),
      Html("<header><h1>Tunesmith's fleet</h1>{}</header>\n{}\n{}{}{}{}", Notice(view, may_sign_in),
           Headline(view), WorkerSection(view), RunSection(view),
           view.names ? MissSections(*view.names) : Html(), GainSection(view)));
}

}  // namespace tunesmith
