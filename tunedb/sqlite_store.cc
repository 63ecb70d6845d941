#include "tunedb/sqlite_store.h"

#include <algorithm>
#include <set>

#include "support/error.h"
#include "support/text.h"
#include "tunedb/ranking.h"
#include "tunedb/rows.h"
#include "tunedb/schema.h"

namespace tunesmith {
namespace {

constexpr size_t kNearestKeys = 4;
constexpr int64_t kKeysInAPage = 200;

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
  if (mode == Mode::kRead) {
    database_.Execute("PRAGMA query_only = ON");
  } else if (FormatVersion(database_) == 0) {
    Write([] {});
  }
  has_tables_ = FormatVersion(database_) > 0;
}

// A file keeps its format until something is added, so a command that fails leaves it as it was.
void SqliteStore::Write(const std::function<void()>& body) {
  database_.Transaction([&] {
    Migrate(database_);
    body();
  });
}

void SqliteStore::Add(const std::vector<Trial>& trials) {
  Write([&] {
    for (const Trial& trial : trials) {
      InsertTrial(database_, trial, std::nullopt);
      if (!Confirms(trial)) continue;
      database_.Query(R"sql(
          DELETE FROM misses
          WHERE workload = ? AND target = ? AND threads = ? AND state != 'begun')sql",
                      {trial.key.workload, trial.key.target, trial.key.threads});
    }
  });
}

std::vector<Trial> SqliteStore::Trials(const Key& key) {
  return Select(R"sql(
      FROM trials JOIN keys ON keys.id = trials.key
      WHERE workload = ? AND target = ? AND threads = ? ORDER BY trials.rowid)sql",
                key);
}

// The confirmations and the failures.
std::vector<Trial> SqliteStore::DecisiveTrials(const Key& key) {
  return Select(R"sql(
      FROM keys CROSS JOIN trials INDEXED BY decisive_trials ON keys.id = trials.key
      WHERE workload = ? AND target = ? AND threads = ?
        AND (timing != 'brief' OR outcome != 'ok'))sql",
                key);
}

std::vector<Record> SqliteStore::RecordsOf(const Key& key) {
  return RankRecords(DecisiveTrials(key));
}

std::vector<Trial> SqliteStore::Select(std::string_view from, const Key& key) {
  std::vector<Trial> trials;
  if (!has_tables_) return trials;
  database_.Query(SelectTrials(from), {key.workload, key.target, key.threads},
                  [&](const Sqlite::Row& row) {
                    // A row that this version cannot read stays in the file, and counts for
                    // nothing.
                    if (std::optional<Trial> trial = TrialIn(row, key))
                      trials.push_back(std::move(*trial));
                  });
  return trials;
}

// What is fused behind an operation matters less to its schedule than its size does.
std::vector<Record> SqliteStore::WinnersNear(const Key& key) {
  std::vector<Record> winners;
  const auto add = [&](const Key& other) {
    if (!winners.empty() && winners[0].key == other) return;
    if (const std::vector<Record> ranked = RecordsOf(other); !ranked.empty())
      winners.push_back(NewestWinner(ranked));
  };
  for (const Key& other : OtherFusions(database_, key)) {
    if (winners.empty()) add(other);
  }
  index_.VisitNearest(database_, key, [&](const Key& other) {
    add(other);
    return winners.size() < kNearestKeys;
  });
  return winners;
}

std::vector<std::vector<Record>> SqliteStore::Lookup(const std::vector<Key>& keys,
                                                     Neighbours neighbours) {
  std::vector<std::vector<Record>> found(keys.size());
  if (!has_tables_) return found;
  database_.ReadTransaction([&] {
    for (size_t index = 0; index < keys.size(); ++index) {
      std::vector<Record>& records = found[index] = RecordsOf(keys[index]);
      if (!records.empty() && neighbours == Neighbours::kOnMiss) continue;
      std::ranges::move(WinnersNear(keys[index]), std::back_inserter(records));
    }
  });
  return found;
}

std::vector<Trial> SqliteStore::Faults(const std::vector<Key>& keys) {
  std::vector<Trial> faults;
  database_.ReadTransaction([&] {
    for (const Key& key : keys)
      std::ranges::copy_if(DecisiveTrials(key), std::back_inserter(faults), Disqualifies);
  });
  return faults;
}

std::vector<Platform> SqliteStore::Platforms(const std::string& target,
                                             const std::vector<std::string>& workloads) {
  if (!has_tables_) return {};
  std::set<Platform> platforms;
  const auto consider = [&](const Sqlite::Row& row) {
    const Key key = KeyIn(row);
    const Platform platform{key.target, key.threads};
    const bool wanted = key.target == target || key.target.starts_with(target + ":");
    if (wanted && !platforms.contains(platform) && !RecordsOf(key).empty())
      platforms.insert(platform);
  };
  database_.ReadTransaction([&] {
    for (const std::string& workload : workloads) {
      database_.Query("SELECT workload, target, threads FROM keys WHERE workload = ?", {workload},
                      consider);
    }
    if (platforms.empty())
      database_.Query("SELECT workload, target, threads FROM keys", {}, consider);
  });
  return {platforms.begin(), platforms.end()};
}

SummaryPage SqliteStore::Summaries(int64_t cursor) { return Summarize("ASC", cursor); }

std::vector<KeySummary> SqliteStore::LatestSummaries() { return Summarize("DESC", 0).summaries; }

SummaryPage SqliteStore::Summarize(std::string_view order, int64_t cursor) {
  constexpr char kQuery[] = R"sql(
      SELECT workload, target, threads, id,
        (SELECT count(DISTINCT schedule) FROM trials WHERE key = keys.id)
      FROM keys WHERE id > ? ORDER BY id {} LIMIT ?)sql";
  SummaryPage page;
  if (!has_tables_) return page;
  const auto add = [&](const Sqlite::Row& row) {
    KeySummary& summary = page.summaries.emplace_back(KeySummary{KeyIn(row), row.Integer(4)});
    const std::vector<Record> records = RecordsOf(summary.key);
    if (!records.empty()) summary.winner = NewestWinner(records);
    if (page.summaries.size() == kKeysInAPage) page.next = row.Integer(3);
  };
  database_.Query(fmt::format(fmt::runtime(kQuery), order), {cursor, kKeysInAPage}, add);
  return page;
}

}  // namespace tunesmith
