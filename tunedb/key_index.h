#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "support/key.h"
#include "tunedb/sqlite.h"

namespace tunesmith {

// Finds the stored keys that are like a given one. It keeps the numbers of the families that it has
// been asked about in memory, since parsing a large family again would take longer than all the
// rest of a lookup.
class KeyIndex {
 public:
  // Visits the other keys of the same family, nearest first, while `visit` returns true. One
  // doubled size counts about one, as does a doubled thread count, and another target two.
  void VisitNearest(Sqlite& database, const Key& key, const std::function<bool(const Key&)>& visit);

 private:
  // Each member is a row of `points`: the logarithms of its thread count and of its numbers.
  struct Family {
    std::vector<int64_t> ids;
    std::vector<int> targets;
    std::vector<float> points;
    std::vector<std::pair<float, int>> by_sum;  // The sum of each row and its number,
    ptrdiff_t sorted = 0;                       // ascending up to here.
  };

  const Family* CatchUp(Sqlite& database, const std::string& name, size_t dimensions);

  std::map<std::string, Family> families_;
  std::map<std::string, int> target_numbers_;
};

// The other keys of this target and thread count that have the same main operations at the same
// size, but fuse something else behind them. Those that go on alike for longest come first.
std::vector<Key> OtherFusions(Sqlite& database, const Key& key);

}  // namespace tunesmith
