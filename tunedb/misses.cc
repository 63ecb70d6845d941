// The table of what builds lacked.

#include "support/error.h"
#include "tunedb/rows.h"
#include "tunedb/schema.h"
#include "tunedb/sqlite_store.h"

namespace tunesmith {
namespace {

// Anyone who may read can add misses, so their number and their size are bounded.
constexpr int64_t kMissesKept = 10'000;
constexpr int64_t kKeyBytesKept = 16 << 20;

// Those that have failed go first, then the oldest, and last those that are being tuned.
void KeepWithinBounds(Sqlite& database) {
  if (database.QueryInteger("SELECT count(*) FROM misses") <= kMissesKept &&
      database.QueryInteger("SELECT sum(length(CAST(workload AS BLOB))) FROM misses") <=
          kKeyBytesKept)
    return;
  database.Query(R"sql(
      DELETE FROM misses WHERE rowid IN (
        SELECT id FROM (
          SELECT id, count(*) OVER better AS place, sum(size) OVER better AS bytes
          FROM (SELECT rowid AS id, length(CAST(workload AS BLOB)) AS size, state, asked_at
                FROM misses)
          WINDOW better AS (ORDER BY state != 'begun', state = 'failed', asked_at DESC, id DESC))
        WHERE place > ? OR bytes > ?))sql",
                 {kMissesKept, kKeyBytesKept});
}

}  // namespace

void SqliteStore::AddMisses(const std::string& build, const std::vector<Miss>& misses) {
  Write([&] {
    for (const Miss& miss : misses) {
      const auto& [workload, target, threads] = miss.key;
      database_.Query(
          R"sql(
          INSERT INTO misses (workload, target, threads, model, flops, weight_bytes, last_build)
          VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE
          SET builds = builds + 1, (model, flops, weight_bytes, last_build, asked_at) = (
            excluded.model, excluded.flops, max(weight_bytes, excluded.weight_bytes),
            excluded.last_build, excluded.asked_at)
          WHERE last_build != excluded.last_build)sql",
          {workload, target, threads, miss.model, miss.flops, miss.weight_bytes, build});
    }
    KeepWithinBounds(database_);
  });
}

std::vector<Miss> SqliteStore::Misses() {
  constexpr char kQuery[] = R"sql(
      SELECT workload, target, threads, model, flops, builds, asked_at, {} FROM misses
      ORDER BY builds DESC, flops DESC, workload, target, threads)sql";
  std::vector<Miss> misses;
  if (!has_tables_) return misses;
  const char* newer_columns =
      FormatVersion(database_) == 1 ? "0, 'waiting', ''" : "weight_bytes, state, cause";
  database_.Query(
      fmt::format(fmt::runtime(kQuery), newer_columns), {}, [&](const Sqlite::Row& row) {
        misses.push_back({KeyIn(row), row.Text(3), row.Real(4), row.Integer(5), row.Text(6),
                          row.Integer(7), MissStateNamed(row.Text(8)).value_or(MissState::kWaiting),
                          row.Text(9)});
      });
  return misses;
}

void SqliteStore::MarkMisses(const std::vector<MissMark>& marks) {
  const std::string of_key = " WHERE workload = ? AND target = ? AND threads = ?";
  Write([&] {
    for (const auto& [key, state, cause] : marks) {
      if (state) {
        database_.Query("UPDATE misses SET state = ?, cause = ?" + of_key,
                        {std::string(Name(*state)), cause, key.workload, key.target, key.threads});
      } else {
        database_.Query("DELETE FROM misses" + of_key, {key.workload, key.target, key.threads});
      }
    }
  });
}

// The later of two wins. Adding up their builds would count them again in every merge.
void SqliteStore::MergeMiss(const Miss& miss) {
  const auto& [key, model, flops, builds, asked_at, weight_bytes, state, cause] = miss;
  database_.Query(R"sql(
      INSERT INTO misses (workload, target, threads, asked_at, builds, model, flops, weight_bytes,
                          cause, state, last_build)
      VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, '') ON CONFLICT DO UPDATE
      SET (asked_at, builds, model, flops, weight_bytes, cause, state)
        = (?4, ?5, ?6, ?7, ?8, ?9, ?10)
      WHERE (asked_at, builds, model, flops, weight_bytes, cause, state)
          < (?4, ?5, ?6, ?7, ?8, ?9, ?10))sql",
                  {key.workload, key.target, key.threads, asked_at, builds, model, flops,
                   weight_bytes, cause, std::string(Name(state))});
}

}  // namespace tunesmith
