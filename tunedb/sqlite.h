#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "support/files.h"

struct sqlite3;
struct sqlite3_stmt;

namespace tunesmith {

constexpr char kRestoreAdvice[] = "restore it from a copy, or name another file with --db";

// A connection. Whatever SQLite reports becomes a refusal that names the file. Ctrl-C ends a wait
// for another's lock.
class Sqlite {
 public:
  using Parameter = std::variant<std::nullptr_t, int64_t, double, std::string>;

  struct Row {
    sqlite3_stmt* statement;

    int64_t Integer(int column) const;
    double Real(int column) const;
    std::string Text(int column) const;
  };

  Sqlite(const Path& path, bool create);

  // Runs statements that have no parameters and no results.
  void Execute(const std::string& script);

  // Each `sql` is compiled once and kept, so values belong in `parameters`.
  void Query(const std::string& sql, const std::vector<Parameter>& parameters,
             const std::function<void(const Row&)>& each_row = {});
  int64_t QueryInteger(const char* sql);

  // How many rows the latest statement added, changed or deleted.
  int64_t changes() const;

  // Takes the write lock at the start, since a busy timeout does not cover a later upgrade.
  void Transaction(const std::function<void()>& body);

  // For queries that see one state of the database, and take its lock once.
  void ReadTransaction(const std::function<void()>& body);

  const std::string& quoted_path() const { return quoted_path_; }

  static std::string Version();

 private:
  using Statement = std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)>;

  void Within(const char* begin, const std::function<void()>& body);
  void ExpectWhole();
  void Expect(int result, int wanted) const;

  std::string quoted_path_;
  std::unique_ptr<sqlite3, int (*)(sqlite3*)> connection_;
  std::map<std::string, Statement> statements_;
};

}  // namespace tunesmith
