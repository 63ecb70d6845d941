#include "tunedb/key_index.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <queue>
#include <set>

#include "support/key_summary.h"
#include "tunedb/rows.h"

namespace tunesmith {
namespace {

constexpr float kOtherTarget = 2;
constexpr float kFarthest = 10;
constexpr float kRounding = 1e-2;  // More than a sum of a row can have.

std::vector<float> PointOf(const KeyFamily& family, int64_t threads) {
  std::vector<float> point = {std::log2(static_cast<float>(threads))};
  for (const double number : family.numbers)
    point.push_back(static_cast<float>(std::min(log2(number + 0.5), 64.0)));
  return point;
}

float SumOf(const std::vector<float>& point) {
  return static_cast<float>(std::accumulate(point.begin(), point.end(), 0.0));
}

}  // namespace

// Ids only ever grow, so what is new comes after the last one seen.
const KeyIndex::Family* KeyIndex::CatchUp(Sqlite& database, const std::string& name,
                                          size_t dimensions) {
  const auto known = families_.find(name);
  Family* family = known == families_.end() ? nullptr : &known->second;
  database.Query(
      "SELECT id, workload, target, threads FROM keys WHERE family = ? AND id > ? ORDER BY id",
      {name, family != nullptr ? family->ids.back() : 0}, [&](const Sqlite::Row& row) {
        std::vector<float> point = PointOf(FamilyOf(row.Text(1)), row.Integer(3));
        point.resize(dimensions);  // A "#" in a workload's text passes for a number in its family.
        if (family == nullptr) family = &families_[name];
        family->by_sum.emplace_back(SumOf(point), family->ids.size());
        family->ids.push_back(row.Integer(0));
        family->targets.push_back(
            target_numbers_.emplace(row.Text(2), target_numbers_.size()).first->second);
        family->points.insert(family->points.end(), point.begin(), point.end());
      });
  if (family != nullptr && family->sorted < family->by_sum.size()) {
    const auto added = family->by_sum.begin() + family->sorted;
    std::sort(added, family->by_sum.end());
    std::ranges::inplace_merge(family->by_sum, added);
    family->sorted = std::ssize(family->by_sum);
  }
  return family;
}

void KeyIndex::VisitNearest(Sqlite& database, const Key& key,
                            const std::function<bool(const Key&)>& visit) {
  const KeyFamily own = FamilyOf(key.workload);
  std::vector<float> point = PointOf(own, key.threads);
  point.resize(1 + std::ranges::count(own.name, '#'));
  const Family* family = CatchUp(database, own.name, point.size());
  if (family == nullptr) return;
  const auto numbered = target_numbers_.find(key.target);
  const int target = numbered == target_numbers_.end() ? -1 : numbered->second;

  // Two points are at least as far apart as their sums. So the search spreads out from the key's
  // sum, and stops when what is left must be farther than the nearest member in hand.
  using Near = std::pair<float, int64_t>;
  std::priority_queue<Near, std::vector<Near>, std::greater<>> nearest;
  const auto consider = [&](size_t member) {
    const float* other = &family->points[member * point.size()];
    float distance = family->targets[member] == target ? 0 : kOtherTarget;
    for (size_t axis = 0; axis < point.size(); ++axis)
      distance += std::abs(point[axis] - other[axis]);
    if (distance <= kFarthest) nearest.emplace(distance, family->ids[member]);
  };
  const float sum = SumOf(point);
  const auto& members = family->by_sum;
  auto above = std::ranges::lower_bound(members, std::pair(sum, 0));
  auto below = std::make_reverse_iterator(above);
  for (;;) {
    for (;;) {
      const float down = below != members.rend() ? sum - below->first : HUGE_VALF;
      const float up = above != members.end() ? above->first - sum : HUGE_VALF;
      const float reach = nearest.empty() ? kFarthest : nearest.top().first;
      if (!(std::min(down, up) <= reach + kRounding)) break;
      consider(down < up ? (below++)->second : (above++)->second);
    }
    if (nearest.empty()) return;

    // Ties go by the keys and not by their ids, which depend on the order of insertion.
    std::set<Key> tied;
    for (const float distance = nearest.top().first;
         !nearest.empty() && nearest.top().first == distance; nearest.pop()) {
      database.Query("SELECT workload, target, threads FROM keys WHERE id = ?",
                     {nearest.top().second},
                     [&](const Sqlite::Row& row) { tied.insert(KeyIn(row)); });
    }
    for (const Key& other : tied) {
      if (other != key && !visit(other)) return;
    }
  }
}

std::vector<Key> OtherFusions(Sqlite& database, const Key& key) {
  const std::optional<WorkloadKey> parsed = ParseWorkloadKey(key.workload);
  if (!parsed) return {};
  const std::string prefix = PrefixOf(*parsed);
  std::string past = prefix;  // All that start with the prefix, and no others, come between.
  ++past.back();
  std::vector<Key> others;
  database.Query(R"sql(
      SELECT workload, target, threads FROM keys
      WHERE workload > ? AND workload < ? AND workload != ? AND target = ? AND threads = ?
      ORDER BY workload)sql",
                 {prefix, past, key.workload, key.target, key.threads},
                 [&](const Sqlite::Row& row) { others.push_back(KeyIn(row)); });
  std::erase_if(others,
                [&](const Key& other) { return !SameMainWork(key.workload, other.workload); });
  std::ranges::stable_sort(others, std::greater(), [&](const Key& other) {
    return std::ranges::mismatch(key.workload, other.workload).in1;
  });
  return others;
}

}  // namespace tunesmith
