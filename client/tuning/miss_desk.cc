#include "client/tuning/miss_desk.h"

#include "client/remote/await_workers.h"
#include "client/tuning/round.h"
#include "compiler/backend.h"
#include "scheduler/misses.h"
#include "server/worker_hardware.h"
#include "support/processor.h"
#include "support/text.h"

namespace tunesmith {
namespace {

constexpr double kSecondsBetweenSweeps = 3600;

std::vector<Hardware> HardwareOfThisMachine() {
  std::vector<Hardware> hardware = {DescribeHardware("cpu", std::nullopt, std::nullopt)};
  try {
    hardware.push_back(DescribeHardware("cuda", 0, std::nullopt));
  } catch (const UserError&) {
    // It has no GPU.
  }
  return hardware;
}

}  // namespace

double Backlog::CostOfFirst(size_t count) const {
  double cost = 0;
  for (size_t at = 0; at < std::min(count, misses.size()); ++at) cost += misses[at].first;
  return cost;
}

MissDesk::MissDesk(const TuneOptions& options) : threads_(options.target.threads) {
  for (const std::string& spelling : options.spellings) wishes_.push_back(WishOf({spelling}));
  const auto& [file, server] = options.database;
  if (!server && !Exists(file.path())) {
    Refuse(
        "database {} does not exist\n  builds leave their misses with a server: name that with "
        "--server, or its file with --db",
        Quoted(file.path().string()));
  }
  server_ = Connect(server);
  store_ = OpenStore(file, server_.get(), SqliteStore::Mode::kWrite);
  if (!server_) workers_ = HardwareOfThisMachine();
  std::vector<MissMark> reopened;
  for (const Miss& miss : options.retry ? store_->Misses() : std::vector<Miss>()) {
    if (miss.state == MissState::kFailed && IsWanted(miss.key))
      reopened.push_back({miss.key, MissState::kWaiting});
  }
  store_->MarkMisses(reopened);
}

MissDesk::Look MissDesk::TakeALook(double seconds) {
  Look look;
  std::map<Key, double> costs;
  Deputy deputy;
  std::vector<Miss> misses = store_->Misses();
  const Stopwatch watch;
  for (Miss& miss : misses) {
    if (miss.state == MissState::kFailed || !IsWanted(miss.key)) continue;
    const auto known = costs_of_a_build_.find(miss.key);
    const bool is_new = known == costs_of_a_build_.end();
    if (is_new && watch.Seconds() > seconds) continue;
    try {
      const double cost =
          is_new ? deputy.CostOf({miss.key, miss.model, miss.flops}) : known->second;
      costs[miss.key] = cost;
      Backlog& backlog = look.backlogs[{miss.key.target, miss.key.threads}];
      const double in_all_builds = cost * static_cast<double>(miss.builds);
      backlog.misses.emplace_back(in_all_builds, std::move(miss));
    } catch (const UserError& error) {
      if (error.status() == Status::kInterrupted || error.status() == Status::kUnavailable) throw;
      look.refused.push_back(FailureOf(miss, error));
    }
  }
  costs_of_a_build_ = std::move(costs);
  if (!look.refused.empty()) store_->MarkMisses(look.refused);

  if (server_) workers_ = HardwareOfWorkers(*server_);
  for (auto& [platform, backlog] : look.backlogs) {
    std::ranges::stable_sort(backlog.misses, std::greater(), &std::pair<double, Miss>::first);
    Place(platform, backlog);
  }
  return look;
}

bool MissDesk::AwaitAnyWorker(const Platform& wanted) {
  if (!workers_.empty()) return false;
  AwaitWorkers({wanted.target, wanted.threads}, *server_);
  return true;
}

void MissDesk::ReportOutdated(size_t count, const std::function<bool(const Placement&)>& is_idle) {
  if (!since_sweep_ || since_sweep_->Seconds() > kSecondsBetweenSweeps) {
    outdated_.clear();
    for (const Key& key : OutdatedKeys(*store_)) {
      if (IsWanted(key)) outdated_[{key.target, key.threads}].push_back(key);
    }
    since_sweep_.emplace();
  }
  for (auto& [platform, keys] : outdated_) {
    Backlog backlog;
    if (!keys.empty()) Place(platform, backlog);
    if (!backlog.placement || !is_idle(*backlog.placement)) continue;
    std::vector<Miss> misses;
    for (; !keys.empty() && misses.size() < count; keys.pop_back())
      misses.push_back({keys.back(), "(outdated)"});
    store_->AddMisses(NewId(), misses);
  }
}

bool MissDesk::IsWanted(const Key& key) const {
  const auto fits = [&](const PlatformWish& wish) { return wish.Takes(key.target); };
  return (wishes_.empty() || std::ranges::any_of(wishes_, fits)) &&
         (NamesGpu(key.target) || threads_.value_or(key.threads) == key.threads);
}

void MissDesk::Place(const Platform& platform, Backlog& backlog) const try {
  backlog.obstacle = server_ ? "no worker fits" : "this machine is of another kind";
  const std::optional<Placement> placement =
      ChooseWorkers({platform.target, platform.threads}, workers_);
  if (!placement) return;
  const Target target = TargetOn(platform);
  BackendOf(target).expect_tools(target);
  backlog.placement = placement;
} catch (const UserError& error) {
  backlog.obstacle = Split(error.what(), "\n").at(0);
}

}  // namespace tunesmith
