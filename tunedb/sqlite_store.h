#pragma once

#include "tunedb/key_index.h"
#include "tunedb/sqlite.h"
#include "tunedb/store.h"

namespace tunesmith {

// A database in a local file. Any number of processes may use it at once, but one object
// serves one thread at a time.
class SqliteStore final : public Store {
 public:
  // A writer creates the file if it is missing. A reader changes nothing.
  enum class Mode : uint8_t { kRead, kWrite };

  SqliteStore(const Path& path, Mode mode);

  void Add(const std::vector<Trial>& trials) override;
  std::vector<Trial> Trials(const Key& key) override;
  std::vector<std::vector<Record>> Lookup(const std::vector<Key>& keys,
                                          Neighbours neighbours) override;
  std::vector<Trial> Faults(const std::vector<Key>& keys) override;
  std::vector<Platform> Platforms(const std::string& target,
                                  const std::vector<std::string>& workloads) override;
  SummaryPage Summaries(int64_t cursor) override;

  // Of the keys that were added last, the newest first.
  std::vector<KeySummary> LatestSummaries();

  // In misses.cc.
  void AddMisses(const std::string& build, const std::vector<Miss>& misses) override;
  std::vector<Miss> Misses() override;
  void MarkMisses(const std::vector<MissMark>& marks) override;

  // The rest is the upkeep of a file, in upkeep.cc.

  struct MergedTrials {
    int64_t added = 0;
    int64_t known = 0;
  };

  // Adds all that `source` gives or, if that throws, nothing. The result depends only on the set
  // of rows that the file has ever been given.
  MergedTrials Merge(const RowSource& source);

  // Deletes the trials that no build's choice depends on, shrinks the file, and returns how many
  // went.
  int64_t Prune();

  // Refuses a file that is damaged, or has a row that this version cannot read.
  void ExpectSound();

  // Refuses a file whose pages are damaged, where whatever is added could be lost. It reads them
  // all, but in a fraction of the time that ExpectSound takes.
  void ExpectFitToWrite();

  int64_t CountTrials();

 private:
  void Write(const std::function<void()>& body);
  bool MergeTrial(const Trial& trial);
  void MergeMiss(const Miss& miss);
  std::vector<Trial> Select(std::string_view from, const Key& key);
  std::vector<Trial> DecisiveTrials(const Key& key);
  std::vector<Record> RecordsOf(const Key& key);
  std::vector<Record> WinnersNear(const Key& key);
  SummaryPage Summarize(std::string_view order, int64_t cursor);

  Sqlite database_;
  bool has_tables_;
  KeyIndex index_;
};

}  // namespace tunesmith
