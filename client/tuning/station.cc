#include "client/tuning/station.h"

#include "client/output/progress.h"
#include "client/remote/await_workers.h"
#include "client/remote/measurer.h"
#include "measure/local_measurer.h"
#include "runtime/hardware.h"
#include "scheduler/roofline.h"
#include "support/key_summary.h"
#include "support/parallel.h"
#include "support/text.h"

namespace tunesmith {
namespace {

constexpr int64_t kFailuresShown = 5;

// What is one number for one target is left to the lists.
Report Joined(const std::vector<Report>& reports) {
  if (reports.size() == 1) return reports[0];
  Report all{Json::object()};
  for (const auto& [json, text] : reports) {
    for (const char* count : {"trials", "total_trials"})
      all.json[count] = all.json.value(count, int64_t{0}) + json[count].get<int64_t>();
    for (const char* list : {"workloads", "models"}) {
      for (const Json& item : json.value(list, Json::array())) all.json[list].push_back(item);
    }
    all.text += (all.text.empty() ? "" : "\n") + text;
  }
  return all;
}

}  // namespace

Station::Station(const DatabaseOptions& database, const TargetRequest& request,
                 const std::vector<const Task*>& tasks)
    : server_(Connect(database.server)),
      store_(OpenStore(database.file, server_.get(), SqliteStore::Mode::kWrite)) {
  if (server_) {
    const Placement placement = AwaitWorkers(WishOf(request), *server_);
    target_ = TargetOn(placement.platform);
    workers_ = placement.hardware;
  } else {
    target_ = *ChooseTarget(request, tasks, store_.get(), {});
  }
}

Station::Station(const DatabaseOptions& database, const Placement& placement, Urgency urgency)
    : server_(Connect(database.server)),
      store_(OpenStore(database.file, server_.get(), SqliteStore::Mode::kWrite)),
      target_(TargetOn(placement.platform)),
      workers_(placement.hardware),
      urgency_(urgency) {}

Measurer& Station::TakeHardware() {
  measurer_ = server_ ? MakeRemoteMeasurer(*server_, workers_, urgency_)
                      : std::make_unique<LocalMeasurer>(target_);
  return *measurer_;
}

TuningContext Station::Begin(const SearchOptions& search, const Portfolios& portfolios,
                             bool wants_bound) {
  constexpr int64_t kTrialsThatRepayABound = 100;
  TakeHardware();
  const std::string what =
      fmt::format("tuning {} for {}", Count(std::ssize(DistinctTasks(portfolios)), "workload"),
                  Describe(target_));
  if (server_) {
    Note(fmt::format("{}, on workers with {}", what, Describe(workers_)));
  } else {
    Note(what);
    if (target_.threads > runtime::UsableCores()) {
      Note(fmt::format(
          "note: this process may use only {}, so the times will not be those of {} threads",
          Count(runtime::UsableCores(), "core"), target_.threads));
    }
  }
  const auto note_failure = [this](const Trial& trial) {
    const Measurement& result = trial.measurement;
    if (result.outcome == Outcome::kOk) return;
    if (++failures_ > kFailuresShown && trial.timing != Timing::kInModel) return;
    Note(fmt::format("note: a candidate for {} failed and is recorded as {}: {}",
                     BriefKey(trial.key.workload), Name(result.outcome), Printable(result.cause)));
  };
  std::optional<Roofline> roofline;
  if (wants_bound || search.budget.trials >= kTrialsThatRepayABound) {
    const Portfolio& largest = *std::ranges::max_element(portfolios, {}, &Portfolio::weight_bytes);
    roofline = RooflineForSearch(*measurer_, target_, largest.weight_bytes);
  }
  return {.target = target_,
          .store = *store_,
          .measurer = *measurer_,
          .seed = search.seed,
          .build_threads = runtime::UsableCores(),
          .strategy = search.strategy,
          .roofline = roofline,
          .on_stored = note_failure};
}

Report TuneEachTarget(const TuneOptions& options, const std::vector<Portfolios>& portfolios,
                      const std::function<Report(Stint&)>& tune) {
  const std::vector<TargetRequest> requests = options.Targets();
  std::vector<Stint> stints;
  std::set<Platform> taken;
  for (size_t index = 0; index < requests.size(); ++index) {
    Station station(options.database, requests[index], DistinctTasks(portfolios[index]));
    if (taken.insert({station.target().name, station.target().threads}).second)
      stints.push_back({index, std::move(station)});
  }
  const bool at_once = options.database.server.has_value();
  std::vector<Report> reports(stints.size());
  try {
    ForEachInParallel(
        stints.size(), at_once ? static_cast<int>(stints.size()) : 1, [&](size_t index) {
          Stint& stint = stints[index];
          if (stints.size() > 1) stint.label = Describe(stint.station.target());
          if (const std::optional<double> limit = options.search.budget.seconds) {
            const double now = options.since_start.Seconds();
            const double end =
                now + (*limit - now) / static_cast<double>(at_once ? 1 : stints.size() - index);
            stint.seconds_left = [&options, end] { return end - options.since_start.Seconds(); };
          }
          reports[index] = tune(stint);
          // Its session would keep background runs waiting.
          const Station finished = std::move(stint.station);
        });
  } catch (const UserError& error) {
    FailResumably(error);
  }
  return Joined(reports);
}

std::vector<PlatformWish> WishesOf(const TuneOptions& options) {
  std::vector<PlatformWish> wishes;
  for (const TargetRequest& request : options.Targets()) {
    if (!options.database.server) ExpectRunnable(LocalTarget(request));
    wishes.push_back(WishOf(request));
  }
  return wishes;
}

void FailResumably(const UserError& error) {
  const bool resumes =
      error.status() == Status::kInterrupted || error.status() == Status::kUnavailable;
  Fail(error.status(), "{}{}", error.what(),
       resumes ? "\n  the finished trials are stored, and the same command resumes" : "");
}

}  // namespace tunesmith
