#include "tunedb/schema.h"

#include "support/error.h"
#include "support/text.h"

namespace tunesmith {
namespace {

constexpr std::string_view kSqliteMagic("SQLite format 3\0", 16);
constexpr size_t kApplicationIdOffset = 68;
constexpr std::string_view kApplicationId = "TSDB";

// Item N takes a database from format N to N + 1. A released item never changes.
constexpr const char* kMigrations[] = {
    R"sql(
PRAGMA application_id = 0x54534442;

CREATE TABLE keys (
  id       INTEGER PRIMARY KEY AUTOINCREMENT,
  workload TEXT NOT NULL,
  target   TEXT NOT NULL,
  threads  INTEGER NOT NULL CHECK (threads > 0),
  family   TEXT NOT NULL,
  UNIQUE (workload, target, threads)
);
CREATE INDEX keys_by_family ON keys (family);

CREATE TABLE trials (
  id         TEXT NOT NULL UNIQUE,
  key        INTEGER NOT NULL REFERENCES keys (id),
  device     TEXT NOT NULL,
  schedule   TEXT NOT NULL,
  anchor     TEXT NOT NULL,
  timing     TEXT NOT NULL,
  outcome    TEXT NOT NULL,
  cause      TEXT NOT NULL,
  seconds    REAL,
  ratio      REAL,
  created_at TEXT NOT NULL DEFAULT (strftime('%Y-%m-%dT%H:%M:%fZ', 'now')),
  estimate   REAL NOT NULL DEFAULT 0 CHECK (estimate >= 0),
  CHECK ((outcome = 'ok') = coalesce(seconds > 0 AND ratio > 0, 0))
);
CREATE INDEX trials_by_key ON trials (key);
CREATE INDEX decisive_trials ON trials (key) WHERE timing != 'brief' OR outcome != 'ok';

CREATE TRIGGER trials_are_immutable BEFORE UPDATE ON trials
BEGIN SELECT RAISE(ABORT, 'trials are immutable'); END;

CREATE TABLE misses (
  workload   TEXT NOT NULL,
  target     TEXT NOT NULL,
  threads    INTEGER NOT NULL,
  model      TEXT NOT NULL,
  flops      REAL NOT NULL,
  builds     INTEGER NOT NULL DEFAULT 1,
  last_build TEXT NOT NULL,
  asked_at   TEXT NOT NULL DEFAULT (strftime('%Y-%m-%dT%H:%M:%fZ', 'now')),
  UNIQUE (workload, target, threads)
);
)sql",
    R"sql(
ALTER TABLE misses ADD COLUMN weight_bytes INTEGER NOT NULL DEFAULT 0 CHECK (weight_bytes >= 0);
ALTER TABLE misses ADD COLUMN state TEXT NOT NULL DEFAULT 'waiting'
  CHECK (state IN ('waiting', 'begun', 'failed'));
ALTER TABLE misses ADD COLUMN cause TEXT NOT NULL DEFAULT '';
)sql",
};
constexpr int kNewestFormat = std::size(kMigrations);

}  // namespace

void ExpectOurFile(const Path& path) {
  const MappedFile file(path);
  const std::string_view bytes = file.bytes();
  if (bytes.empty()) return;
  const bool is_sqlite = bytes.starts_with(kSqliteMagic) && bytes.size() > kApplicationIdOffset;
  if (!is_sqlite || !bytes.substr(kApplicationIdOffset).starts_with(kApplicationId)) {
    Refuse("{} is not a Tunesmith database{}\n  name another file with --db", Quoted(path.string()),
           is_sqlite ? ": it belongs to another program" : "");
  }
}

int FormatVersion(Sqlite& database) {
  const int64_t version = database.QueryInteger("PRAGMA user_version");
  if (version < 0 || version > kNewestFormat) {
    Refuse(
        "database {} has format {}, which is newer than this version's {}\n  upgrade Tunesmith, or "
        "name another file with --db",
        database.quoted_path(), version, kNewestFormat);
  }
  return static_cast<int>(version);
}

void Migrate(Sqlite& database) {
  for (int version = FormatVersion(database); version < kNewestFormat; ++version) {
    database.Execute(kMigrations[version]);
    database.Execute(fmt::format("PRAGMA user_version = {}", version + 1));
  }
}

}  // namespace tunesmith
