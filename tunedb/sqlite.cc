#include "tunedb/sqlite.h"

#include <sqlite3.h>

#include <chrono>
#include <thread>

#include "support/error.h"
#include "support/interrupt.h"
#include "support/text.h"

namespace tunesmith {
namespace {

// SQLite's busy handler. A stop still leaves time for another's commit, so that a server which is
// draining stores what it is sent.
int WaitForLock(void* /*unused*/, int naps) {
  using namespace std::chrono_literals;
  constexpr auto kNap = 5ms;
  if (naps * kNap >= (InterruptSignal() != 0 ? 500ms : 60s)) return 0;
  std::this_thread::sleep_for(kNap);
  return 1;
}

struct Binder {
  sqlite3_stmt* statement;
  int index;

  int operator()(std::nullptr_t) const { return sqlite3_bind_null(statement, index); }
  int operator()(int64_t value) const { return sqlite3_bind_int64(statement, index, value); }
  int operator()(double value) const { return sqlite3_bind_double(statement, index, value); }
  int operator()(const std::string& text) const {
    return sqlite3_bind_text64(statement, index, text.data(), text.size(), SQLITE_STATIC,
                               SQLITE_UTF8);
  }
};

}  // namespace

int64_t Sqlite::Row::Integer(int column) const { return sqlite3_column_int64(statement, column); }

double Sqlite::Row::Real(int column) const { return sqlite3_column_double(statement, column); }

std::string Sqlite::Row::Text(int column) const {
  const auto* text = reinterpret_cast<const char*>(sqlite3_column_text(statement, column));
  return text == nullptr ? "" : std::string(text, sqlite3_column_bytes(statement, column));
}

// Even a reader asks for write access, to roll back what a killed writer left. SQLite does without
// it for a protected file. An absolute path cannot be mistaken for a URI or for ":memory:".
Sqlite::Sqlite(const Path& path, bool create)
    : quoted_path_(Quoted(path.string())), connection_(nullptr, sqlite3_close) {
  sqlite3* connection = nullptr;
  const int result =
      sqlite3_open_v2(std::filesystem::absolute(path).c_str(), &connection,
                      SQLITE_OPEN_READWRITE | (create ? SQLITE_OPEN_CREATE : 0), nullptr);
  connection_.reset(connection);
  Expect(result, SQLITE_OK);
  sqlite3_busy_handler(connection, WaitForLock, nullptr);
  Execute("PRAGMA foreign_keys = ON; PRAGMA trusted_schema = OFF; PRAGMA cache_size = -32768;");
  // To delete the journal is to commit, and only EXTRA syncs the folder afterwards.
  Execute("PRAGMA synchronous = EXTRA");
  ReadTransaction([] {});
}

void Sqlite::Execute(const std::string& script) {
  Expect(sqlite3_exec(connection_.get(), script.c_str(), nullptr, nullptr, nullptr), SQLITE_OK);
}

void Sqlite::Query(const std::string& sql, const std::vector<Parameter>& parameters,
                   const std::function<void(const Row&)>& each_row) {
  auto kept = statements_.find(sql);
  if (kept == statements_.end()) {
    sqlite3_stmt* compiled = nullptr;
    Expect(sqlite3_prepare_v2(connection_.get(), sql.c_str(), -1, &compiled, nullptr), SQLITE_OK);
    kept = statements_.emplace(sql, Statement(compiled, sqlite3_finalize)).first;
  }
  sqlite3_stmt* statement = kept->second.get();
  const Statement reset_at_the_end(statement, sqlite3_reset);
  for (int index = 0; index < parameters.size(); ++index) {
    Expect(std::visit(Binder{statement, index + 1}, parameters[index]), SQLITE_OK);
  }
  int result = SQLITE_OK;
  while ((result = sqlite3_step(statement)) == SQLITE_ROW) each_row({statement});
  Expect(result, SQLITE_DONE);
}

int64_t Sqlite::QueryInteger(const char* sql) {
  int64_t value = 0;
  Query(sql, {}, [&](const Row& row) { value = row.Integer(0); });
  return value;
}

int64_t Sqlite::changes() const { return sqlite3_changes64(connection_.get()); }

void Sqlite::Transaction(const std::function<void()>& body) { Within("BEGIN IMMEDIATE", body); }

void Sqlite::ReadTransaction(const std::function<void()>& body) { Within("BEGIN", body); }

void Sqlite::Within(const char* begin, const std::function<void()>& body) {
  Execute(begin);
  try {
    ExpectWhole();
    body();
    Execute("COMMIT");
  } catch (...) {
    sqlite3_exec(connection_.get(), "ROLLBACK", nullptr, nullptr, nullptr);
    throw;
  }
}

// SQLite misses a whole page, but takes the lost end of the last one for zeros, and writes on.
void Sqlite::ExpectWhole() {
  const int64_t pages = QueryInteger("PRAGMA page_count");  // It takes the lock.
  const int64_t bytes = pages * QueryInteger("PRAGMA page_size");
  sqlite3_file* file = nullptr;
  Expect(sqlite3_file_control(connection_.get(), "main", SQLITE_FCNTL_FILE_POINTER, &file),
         SQLITE_OK);
  sqlite3_int64 size = 0;
  Expect(file->pMethods->xFileSize(file, &size), SQLITE_OK);
  if (size > 0 && size < bytes) {
    Refuse("database {} is damaged: it has been cut short, to {} of its {} bytes\n  {}",
           quoted_path_, size, bytes, kRestoreAdvice);
  }
}

std::string Sqlite::Version() { return sqlite3_libversion(); }

void Sqlite::Expect(int result, int wanted) const {
  if (result == wanted) return;
  if (result == SQLITE_BUSY) ThrowIfInterrupted();
  if (sqlite3_extended_errcode(connection_.get()) == SQLITE_READONLY_DBMOVED) {
    Refuse("database {} has been deleted or replaced while in use\n  run the command again",
           quoted_path_);
  }
  const std::string cause = Printable(sqlite3_errmsg(connection_.get()));
  if (result == SQLITE_CORRUPT)
    Refuse("database {} is damaged: {}\n  {}", quoted_path_, cause, kRestoreAdvice);
  Refuse("database {}: {}", quoted_path_, cause);
}

}  // namespace tunesmith
