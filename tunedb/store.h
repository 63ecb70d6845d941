#pragma once

#include <functional>
#include <string>
#include <variant>
#include <vector>

#include "support/trial.h"

namespace tunesmith {

// When a lookup also wants the winners of the nearest other keys.
enum class Neighbours : uint8_t { kOnMiss, kAlways };

struct SummaryPage {
  std::vector<KeySummary> summaries;
  int64_t next = 0;  // The cursor of the next page. Zero after the last.
};

// The tuning database.
class Store {
 public:
  virtual ~Store() = default;

  // The trials are safe once this returns. Adding the same id again changes nothing.
  virtual void Add(const std::vector<Trial>& trials) = 0;

  // In the order in which they were added.
  virtual std::vector<Trial> Trials(const Key& key) = 0;

  // For each key, its own records, best first, then the winners of the nearest other keys.
  virtual std::vector<std::vector<Record>> Lookup(const std::vector<Key>& keys,
                                                  Neighbours neighbours) = 0;

  // The trials of these keys that keep their schedules from being built.
  virtual std::vector<Trial> Faults(const std::vector<Key>& keys) = 0;

  // What a target ("cpu:znver3"), or any of a kind ("cpu"), has records for, in order. Only the
  // records of `workloads` count, if they have any.
  virtual std::vector<Platform> Platforms(const std::string& target,
                                          const std::vector<std::string>& workloads) = 0;

  // Every key, a page at a time. The first page's cursor is zero.
  virtual SummaryPage Summaries(int64_t cursor) = 0;

  // Remembers one build's misses until their keys get a record. Repeating the call with the same
  // `build` id counts them once.
  virtual void AddMisses(const std::string& build, const std::vector<Miss>& misses) = 0;

  // The most wanted first: by builds, then by arithmetic.
  virtual std::vector<Miss> Misses() = 0;

  // A mark for a key that is not missed changes nothing.
  virtual void MarkMisses(const std::vector<MissMark>& marks) = 0;
};

// Every key of a store, by target, thread count and workload.
std::vector<KeySummary> AllSummaries(Store& store);

// What a database is made of, apart from any one file.
using StoredRow = std::variant<Trial, Miss>;
using RowSink = std::function<void(const StoredRow&)>;
using RowSource = std::function<void(const RowSink&)>;

// Gives `sink` all that a store holds, in an order that depends on nothing else. Writers are not
// held up while it runs.
void ForEachRow(Store& store, const RowSink& sink);

}  // namespace tunesmith
