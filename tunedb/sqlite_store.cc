#include "tunedb/sqlite_store.h"

#include <algorithm>
#include <set>

#include "support/error.h"
#include "support/text.h"
#include "tunedb/ranking.h"
#include "tunedb/schema.h"

namespace tunesmith {
namespace {

constexpr size_t kNearestKeys = 4;
constexpr double kFarthest = 10;

Sqlite Open(const Path& path, SqliteStore::Mode mode) {
  if (Exists(path)) {
    ExpectOurFile(path);
  } else if (mode == SqliteStore::Mode::kRead) {
    Refuse("database {} does not exist\n  `tune MODEL --db FILE` makes one", Quoted(path.string()));
  } else {
    // If this fails, so does opening, with the better message.
    std::error_code ignored;
    create_directories(path.parent_path(), ignored);
  }
  return {path, mode == SqliteStore::Mode::kWrite};
}

}  // namespace

SqliteStore::SqliteStore(const Path& path, Mode mode) : database_(Open(path, mode)) {
  if (mode == Mode::kWrite) {
    Migrate(database_);
  } else {
    database_.Execute("PRAGMA query_only = ON");
  }
  has_tables_ = FormatVersion(database_) > 0;
}

void SqliteStore::Add(const Trial& trial) {
  const Key& key = trial.key;
  const Measurement& result = trial.measurement;
  const auto if_timed = [&](double value) {
    return result.outcome == Outcome::kOk ? Sqlite::Parameter(value) : nullptr;
  };
  database_.Transaction([&] {
    database_.Query(
        "INSERT INTO keys (workload, target, threads, family) VALUES (?, ?, ?, ?) ON CONFLICT DO "
        "NOTHING",
        {key.workload, key.target, key.threads, Family(key.workload)});
    database_.Query(
        "INSERT INTO trials (key, id, device, schedule, anchor, confirmation, outcome, cause, "
        "seconds, ratio) "
        "SELECT id, ?, ?, ?, ?, ?, ?, ?, ?, ? FROM keys WHERE workload = ? AND target = ? AND "
        "threads = ? "
        "ON CONFLICT DO NOTHING",
        {trial.id, trial.device, ToString(trial.schedule), ToString(trial.anchor),
         int64_t{trial.confirmation}, std::string(Name(result.outcome)), result.cause,
         if_timed(result.seconds), if_timed(result.ratio), key.workload, key.target, key.threads});
  });
}

std::vector<Trial> SqliteStore::Trials(const Key& key) { return Select(key, false); }

std::vector<Trial> SqliteStore::Select(const Key& key, bool only_for_ranking) {
  std::vector<Trial> trials;
  if (!has_tables_) return trials;
  database_.Query(
      "SELECT trials.id, device, schedule, anchor, confirmation, outcome, cause, seconds, ratio "
      "FROM trials JOIN keys ON keys.id = trials.key WHERE workload = ? AND target = ? AND threads "
      "= ? "
      "AND (NOT ? OR confirmation OR outcome != 'ok') ORDER BY trials.rowid",
      {key.workload, key.target, key.threads, int64_t{only_for_ranking}},
      [&](const Sqlite::Row& row) {
        const std::optional<Schedule> schedule = ParseSchedule(row.Text(2));
        const std::optional<Schedule> anchor = ParseSchedule(row.Text(3));
        const std::optional<Outcome> outcome = OutcomeNamed(row.Text(5));
        // A row that this version cannot read stays in the file, and counts for nothing.
        if (!schedule || !anchor || !outcome) return;
        trials.push_back({row.Text(0),
                          key,
                          row.Text(1),
                          *schedule,
                          *anchor,
                          row.Integer(4) != 0,
                          {*outcome, row.Text(6), row.Real(7), row.Real(8)}});
      });
  return trials;
}

std::vector<Record> SqliteStore::Lookup(const Key& key) {
  if (!has_tables_) return {};
  std::set<std::pair<double, Key>> others;
  database_.Query("SELECT workload, target, threads FROM keys WHERE family = ?",
                  {Family(key.workload)}, [&](const Sqlite::Row& row) {
                    const Key other{row.Text(0), row.Text(1), static_cast<int>(row.Integer(2))};
                    const double distance = Distance(key, other);
                    if (other != key && distance <= kFarthest) others.emplace(distance, other);
                  });

  std::vector<Record> records = RankRecords(Select(key, true));
  const size_t wanted = records.size() + kNearestKeys;
  for (auto other = others.begin(); other != others.end() && records.size() < wanted; ++other) {
    const std::vector<Record> ranked = RankRecords(Select(other->second, true));
    if (!ranked.empty()) records.push_back(ranked[0]);
  }
  return records;
}

std::vector<int> SqliteStore::ThreadCounts(const std::string& target,
                                           const std::vector<std::string>& workloads) {
  if (!has_tables_) return {};
  const std::set<std::string> wanted(workloads.begin(), workloads.end());
  std::set<int> all;
  std::set<int> own;
  database_.Query(
      "SELECT workload, threads FROM keys WHERE target = ? AND EXISTS "
      "(SELECT 1 FROM trials WHERE key = keys.id AND confirmation = 1 AND outcome = 'ok')",
      {target}, [&](const Sqlite::Row& row) {
        (wanted.contains(row.Text(0)) ? own : all).insert(static_cast<int>(row.Integer(1)));
      });
  const std::set<int>& counts = own.empty() ? all : own;
  return {counts.begin(), counts.end()};
}

}  // namespace tunesmith
