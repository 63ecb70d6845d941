#pragma once

#include "tunedb/sqlite.h"
#include "tunedb/store.h"

namespace tunesmith {

// A database in a local file. Any number of processes may use it at once.
class SqliteStore final : public Store {
 public:
  // A writer creates the file if it is missing. A reader changes nothing.
  enum class Mode : uint8_t { kRead, kWrite };

  SqliteStore(const Path& path, Mode mode);

  void Add(const Trial& trial) override;
  std::vector<Trial> Trials(const Key& key) override;
  std::vector<Record> Lookup(const Key& key) override;
  std::vector<int> ThreadCounts(const std::string& target,
                                const std::vector<std::string>& workloads) override;

 private:
  std::vector<Trial> Select(const Key& key, bool only_for_ranking);

  Sqlite database_;
  bool has_tables_;
};

}  // namespace tunesmith
