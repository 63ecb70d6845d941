#pragma once

#include <string>
#include <vector>

#include "support/trial.h"

namespace tunesmith {

// The tuning database.
class Store {
 public:
  virtual ~Store() = default;

  // The trial is safe once this returns. Adding the same id again changes nothing.
  virtual void Add(const Trial& trial) = 0;

  // In the order in which they were added.
  virtual std::vector<Trial> Trials(const Key& key) = 0;

  // The key's own records, best first, then the winners of the nearest other keys.
  virtual std::vector<Record> Lookup(const Key& key) = 0;

  // The thread counts that a target has records for, ascending. Those of `workloads`, if they have
  // any.
  virtual std::vector<int> ThreadCounts(const std::string& target,
                                        const std::vector<std::string>& workloads) = 0;
};

}  // namespace tunesmith
