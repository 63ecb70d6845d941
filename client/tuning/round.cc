#include "client/tuning/round.h"

#include "client/output/progress.h"
#include "client/remote/await_workers.h"
#include "client/workspace.h"
#include "support/abridge.h"
#include "support/text.h"

namespace tunesmith {
namespace {

// A deputy that fails cannot be trusted to say why. So its misses are halved until one is left.
class Player {
 public:
  explicit Player(const DatabaseOptions& database)
      : database_(database),
        server_(Connect(database.server)),
        store_(OpenStore(database.file, server_.get(), SqliteStore::Mode::kWrite)) {}

  Tally Play(const MissRound& round, bool last_try = false) {
    Mark(round, MissState::kBegun);
    const Stopwatch watch;
    Json result;
    try {
      result = Deputy().Tune(database_, round);
    } catch (const UserError& error) {
      if (error.status() == Status::kInterrupted || !HasWorkers(round)) throw;
      // This throws unless a good kernel fares better.
      Deputy().Tune(database_, {round.placement, round.urgency});
      if (last_try) {
        const MissMark failure = FailureOf(round.misses[0], error);
        store_->MarkMisses({failure});
        return {.failed = {failure}};
      }
      Note(fmt::format("note: a round of {} failed, and is tried again in parts: {}",
                       Count(std::ssize(round.misses), "workload"), Abridged(error.what())));
      return round.misses.size() == 1 ? Play(round, true) : PlayHalves(round, watch.Seconds());
    }
    if (!result["searched"].get<bool>())
      return {.trials = result["trials"],
              .total_trials = result["total_trials"],
              .unsearched = std::ssize(round.misses)};
    Mark(round, std::nullopt);
    return {result["trials"], result["total_trials"], result["workloads"]};
  }

 private:
  // Each half has every other miss, and so about half the cost.
  Tally PlayHalves(const MissRound& round, double seconds_spent) {
    Tally tally;
    for (const size_t first : {0, 1}) {
      MissRound half = round;
      half.misses.clear();
      for (size_t index = first; index < round.misses.size(); index += 2)
        half.misses.push_back(round.misses[index]);
      Budget& budget = half.search.budget;
      budget.trials = first == 0 ? budget.trials / 2 : budget.trials - tally.total_trials;
      if (budget.seconds) budget.seconds = (*budget.seconds - seconds_spent) / 2;
      tally.Add(Play(half));
    }
    return tally;
  }

  void Mark(const MissRound& round, std::optional<MissState> state) {
    std::vector<MissMark> marks;
    marks.reserve(round.misses.size());
    for (const Miss& miss : round.misses) marks.push_back({miss.key, state});
    store_->MarkMisses(marks);
  }

  bool HasWorkers(const MissRound& round) {
    return !server_ ||
           std::ranges::count(HardwareOfWorkers(*server_), round.placement.hardware) > 0;
  }

  const DatabaseOptions& database_;
  std::unique_ptr<Connection> server_;
  std::unique_ptr<Store> store_;
};

}  // namespace

void Tally::Add(Tally more) {
  trials += more.trials;
  total_trials += more.total_trials;
  unsearched += more.unsearched;
  std::ranges::move(more.workloads, std::back_inserter(workloads));
  std::ranges::move(more.failed, std::back_inserter(failed));
}

// It is one short line, since a database keeps thousands.
MissMark FailureOf(const Miss& miss, const UserError& error) {
  return {miss.key, MissState::kFailed, Abridged(Join(Split(error.what(), " \n"), " "))};
}

Tally PlayRound(const DatabaseOptions& database, const MissRound& round) {
  return Player(database).Play(round);
}

}  // namespace tunesmith
