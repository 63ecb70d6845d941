// Merging, pruning and checking a database file.

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include "support/error.h"
#include "support/interrupt.h"
#include "support/text.h"
#include "tunedb/ranking.h"
#include "tunedb/rows.h"
#include "tunedb/sqlite_store.h"

namespace tunesmith {
namespace {

constexpr size_t kFlawsShown = 10;

bool SameButForTheDate(const Trial& a, const Trial& b) {
  const auto fields = [](const Trial& trial) {
    const auto& [outcome, cause, seconds, ratio] = trial.measurement;
    return std::tuple(trial.key, trial.device, trial.schedule, trial.anchor, trial.timing,
                      trial.estimate, outcome, cause, outcome == Outcome::kOk ? seconds : 0,
                      outcome == Outcome::kOk ? ratio : 0);
  };
  return fields(a) == fields(b);
}

// A build takes the best record that its release can lower, and releases differ in their sketches'
// versions. So the best of each version of each sketch is some release's winner.
std::vector<Schedule> PossibleWinners(const std::vector<Trial>& trials) {
  std::set<std::pair<std::string, int>> sketches;
  std::vector<Schedule> winners;
  for (Record& record : RankRecords(trials)) {
    if (sketches.emplace(record.schedule.sketch, record.schedule.version).second)
      winners.push_back(std::move(record.schedule));
  }
  return winners;
}

// The confirmations of those winners, and of the leaders that have yet to be compared with them.
std::vector<Trial> TrialsOfLeaders(const std::vector<Trial>& confirmations) {
  std::map<std::pair<std::string, int>, std::vector<Trial>> by_sketch;
  for (const Trial& trial : confirmations)
    by_sketch[{trial.schedule.sketch, trial.schedule.version}].push_back(trial);
  std::vector<Trial> kept;
  for (const auto& [sketch, trials] : by_sketch) {
    const std::vector<Schedule> leaders = UnbeatenSchedules(trials);
    std::ranges::copy_if(trials, std::back_inserter(kept), [&](const Trial& trial) {
      return std::ranges::count(leaders, trial.schedule) > 0;
    });
  }
  return kept;
}

// Of one key's trials.
std::set<std::string> IdsToKeep(const std::vector<Trial>& trials) {
  // A fault stays, so that no build takes its schedule, whatever is merged later.
  std::set<std::string> ids;
  std::set<Schedule> faulty;
  for (const Trial& trial : trials) {
    if (!Disqualifies(trial)) continue;
    ids.insert(trial.id);
    faulty.insert(trial.schedule);
  }
  std::vector<Trial> confirmations;
  std::ranges::copy_if(trials, std::back_inserter(confirmations), [&](const Trial& trial) {
    return Confirms(trial) && !faulty.contains(trial.schedule);
  });

  // A loser can matter: a build passes over a winner that has the code of a faulty schedule, and
  // one that was timed against two anchors can be what orders their leaders.
  const std::vector<Trial> leading = TrialsOfLeaders(confirmations);
  const bool suffice = faulty.empty() && PossibleWinners(leading) == PossibleWinners(confirmations);
  for (const Trial& trial : suffice ? leading : confirmations) ids.insert(trial.id);
  return ids;
}

std::vector<std::string> FlawsFoundBy(const char* pragma, Sqlite& database) {
  std::vector<std::string> flaws;
  database.Query(pragma, {}, [&](const Sqlite::Row& row) {
    if (row.Text(0) == "ok") return;
    for (const std::string& line : Split(row.Text(0), "\n")) flaws.push_back(Printable(line));
  });
  return flaws;
}

void ExpectNone(std::vector<std::string> flaws, const Sqlite& database) {
  if (flaws.empty()) return;
  if (flaws.size() > kFlawsShown) {
    flaws[kFlawsShown] = fmt::format("and {} more", flaws.size() - kFlawsShown);
    flaws.resize(kFlawsShown + 1);
  }
  Refuse("database {} is damaged:\n  {}\n  {}", database.quoted_path(), Join(flaws, "\n  "),
         kRestoreAdvice);
}

std::vector<std::string> FindFlaws(Sqlite& database) {
  std::vector<std::string> flaws = FlawsFoundBy("PRAGMA integrity_check", database);
  if (!flaws.empty()) return flaws;

  database.Query("SELECT workload, family FROM keys", {}, [&](const Sqlite::Row& row) {
    if (FamilyOf(row.Text(0)).name != row.Text(1))
      flaws.push_back(fmt::format("workload {} is in the wrong family", Quoted(row.Text(0))));
  });
  const auto blame = [&](const Sqlite::Row& trial, std::string_view flaw) {
    flaws.push_back(fmt::format("trial {} {}", Quoted(trial.Text(0)), flaw));
  };
  database.Query("SELECT id FROM trials WHERE key NOT IN (SELECT id FROM keys)", {},
                 [&](const Sqlite::Row& row) { blame(row, "has no key"); });
  database.Query(SelectTrials("FROM trials"), {}, [&](const Sqlite::Row& row) {
    if (!TrialIn(row, {})) blame(row, "has a schedule, a timing or an outcome that cannot be read");
  });
  return flaws;
}

}  // namespace

SqliteStore::MergedTrials SqliteStore::Merge(const RowSource& source) {
  ExpectFitToWrite();
  MergedTrials counts;
  Write([&] {
    source([&](const StoredRow& row) {
      ThrowIfInterrupted();
      if (const auto* trial = std::get_if<Trial>(&row)) {
        ++(MergeTrial(*trial) ? counts.added : counts.known);
      } else {
        MergeMiss(std::get<Miss>(row));
      }
    });
    // As if all had happened here in turn: a record ends the misses that came before it.
    database_.Execute(R"sql(
        DELETE FROM misses WHERE state != 'begun' AND EXISTS (
          SELECT 1 FROM keys JOIN trials ON trials.key = keys.id
          WHERE (keys.workload, keys.target, keys.threads)
              = (misses.workload, misses.target, misses.threads)
            AND timing != 'brief' AND outcome = 'ok' AND created_at > asked_at))sql");
  });
  return counts;
}

bool SqliteStore::MergeTrial(const Trial& trial) {
  if (InsertTrial(database_, trial, trial.created_at)) return true;
  std::optional<Trial> known;
  const std::string query = SelectTrials(R"sql(
      FROM trials JOIN keys ON keys.id = trials.key
      WHERE trials.id = ? AND workload = ? AND target = ? AND threads = ?)sql");
  database_.Query(query, {trial.id, trial.key.workload, trial.key.target, trial.key.threads},
                  [&](const Sqlite::Row& row) { known = TrialIn(row, trial.key); });
  if (!known || !SameButForTheDate(*known, trial))
    Refuse("another trial has the same id, and other contents");
  // A client that repeats a call can have one trial stored by two servers.
  if (trial.created_at < known->created_at) {
    database_.Query("DELETE FROM trials WHERE id = ?", {trial.id});
    InsertTrial(database_, trial, trial.created_at);
  }
  return false;
}

int64_t SqliteStore::Prune() {
  int64_t removed = 0;
  database_.Transaction([&] {
    for (const KeySummary& summary : AllSummaries(*this)) {
      ThrowIfInterrupted();
      const std::vector<Trial> trials = Trials(summary.key);
      const std::set<std::string> kept = IdsToKeep(trials);
      for (const Trial& trial : trials) {
        if (kept.contains(trial.id)) continue;
        database_.Query("DELETE FROM trials WHERE id = ?", {trial.id});
        ++removed;
      }
    }
    database_.Execute("DELETE FROM keys WHERE id NOT IN (SELECT key FROM trials)");
  });
  // A file under version control should not change when there was nothing to prune.
  if (removed > 0 || database_.QueryInteger("PRAGMA freelist_count") > 0)
    database_.Execute("VACUUM");
  return removed;
}

void SqliteStore::ExpectSound() {
  if (has_tables_) ExpectNone(FindFlaws(database_), database_);
}

void SqliteStore::ExpectFitToWrite() {
  ExpectNone(FlawsFoundBy("PRAGMA quick_check", database_), database_);
}

int64_t SqliteStore::CountTrials() {
  return has_tables_ ? database_.QueryInteger("SELECT count(*) FROM trials") : 0;
}

}  // namespace tunesmith
