#include "tunedb/ranking.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <optional>
#include <set>

#include "support/arithmetic.h"

namespace tunesmith {
namespace {

constexpr Timing kMostTrustedFirst[] = {Timing::kInModel, Timing::kLong};

bool WinsATie(const Schedule& a, const Schedule& b) { return ToString(a) < ToString(b); }

// The confirmations that have one anchor. Only within a league do ratios compare.
class League {
 public:
  explicit League(const Trial& first) : first_(first) {}

  void Add(const Trial& trial) {
    Samples& samples = timed_[trial.schedule][trial.timing];
    samples.ratios.push_back(trial.measurement.ratio);
    samples.seconds.push_back(trial.measurement.seconds);
  }

  // The anchor's is known even if it has not been timed against itself.
  std::optional<double> RatioOf(const Schedule& schedule, Timing timing) const {
    if (const auto found = timed_.find(schedule);
        found != timed_.end() && found->second.contains(timing)) {
      return Median(found->second.at(timing).ratios);
    }
    return schedule == first_.anchor ? std::optional(1.0) : std::nullopt;
  }

  std::vector<Record> Table() const {
    std::vector<Record> records;
    for (const Timing timing : kMostTrustedFirst) {
      const ptrdiff_t start = std::ssize(records);
      for (const auto& [schedule, timings] : timed_) {
        const auto& [most_trusted, samples] = *timings.rbegin();
        if (most_trusted != timing) continue;
        records.push_back({first_.key, schedule, first_.anchor, Median(samples.ratios),
                           Median(samples.seconds), static_cast<int>(samples.ratios.size())});
      }
      std::sort(records.begin() + start, records.end(), [](const Record& a, const Record& b) {
        return a.ratio != b.ratio ? a.ratio < b.ratio : WinsATie(a.schedule, b.schedule);
      });
    }
    return records;
  }

 private:
  struct Samples {
    std::vector<double> ratios;
    std::vector<double> seconds;
  };

  const Trial& first_;  // For its key and its anchor.
  std::map<Schedule, std::map<Timing, Samples>> timed_;
};

class Leagues {
 public:
  explicit Leagues(const std::vector<Trial>& trials) {
    std::set<Schedule> faulty;
    for (const Trial& trial : trials) {
      if (Disqualifies(trial)) faulty.insert(trial.schedule);
    }
    for (const Trial& trial : trials) {
      if (Confirms(trial) && !faulty.contains(trial.schedule))
        by_anchor_.try_emplace(trial.anchor, trial).first->second.Add(trial);
    }
  }

  // By the most trusted timing that they share, over all the leagues where they do. Of two
  // schedules that share none, neither beats the other.
  bool Beats(const Schedule& a, const Schedule& b) const {
    for (const Timing timing : kMostTrustedFirst) {
      std::optional<double> lead;
      for (const auto& [anchor, league] : by_anchor_) {
        const std::optional<double> of_a = league.RatioOf(a, timing);
        const std::optional<double> of_b = league.RatioOf(b, timing);
        if (of_a && of_b) lead = lead.value_or(0) + (std::log(*of_b) - std::log(*of_a));
      }
      if (lead) return *lead != 0 ? *lead > 0 : WinsATie(a, b);
    }
    return false;
  }

  // Takes the best of the tables' leaders again and again, since a build passes over those that its
  // release cannot lower.
  std::vector<Record> Rank() const {
    std::vector<std::vector<Record>> tables;
    for (const auto& [anchor, league] : by_anchor_) tables.push_back(league.Table());
    std::vector<Record> ranked;
    while (tables.size() > 1) {
      const Record best = BestLeader(tables);
      ranked.push_back(best);
      for (std::vector<Record>& table : tables) {
        const auto same = std::ranges::find(table, best.schedule, &Record::schedule);
        if (same == table.end()) continue;
        if (same->anchor != best.anchor) ranked.push_back(*same);
        table.erase(same);
      }
      std::erase_if(tables, [](const std::vector<Record>& table) { return table.empty(); });
    }
    for (std::vector<Record>& last : tables) std::ranges::move(last, std::back_inserter(ranked));
    return ranked;
  }

 private:
  // Seconds from different moments are only a guess, so their favourite yields to one that beats
  // it. No leader gets a second turn, as three can beat each other in a ring.
  Record BestLeader(const std::vector<std::vector<Record>>& tables) const {
    std::vector<const Record*> waiting;
    waiting.reserve(tables.size());
    for (const std::vector<Record>& table : tables) waiting.push_back(&table.front());
    std::ranges::stable_sort(waiting, {}, &Record::seconds);
    const Record* best = nullptr;
    for (auto next = waiting.begin(); next != waiting.end();) {
      best = *next;
      waiting.erase(next);
      next = std::ranges::find_if(
          waiting, [&](const Record* other) { return Beats(other->schedule, best->schedule); });
    }
    return *best;
  }

  std::map<Schedule, League> by_anchor_;
};

}  // namespace

std::vector<Record> RankRecords(const std::vector<Trial>& trials) { return Leagues(trials).Rank(); }

std::vector<Schedule> UnbeatenSchedules(const std::vector<Trial>& trials) {
  const Leagues leagues(trials);
  std::vector<Schedule> ahead;
  std::vector<Schedule> unbeaten;
  for (const Record& record : leagues.Rank()) {
    const auto settles = [&](const Schedule& other) {
      return other == record.schedule || leagues.Beats(other, record.schedule);
    };
    if (std::ranges::none_of(ahead, settles)) unbeaten.push_back(record.schedule);
    ahead.push_back(record.schedule);
  }
  return unbeaten;
}

const Record& NewestWinner(const std::vector<Record>& records) {
  return *std::ranges::find_if(records, [&](const Record& record) {
    return std::ranges::none_of(records, [&](const Record& other) {
      return other.schedule.sketch == record.schedule.sketch &&
             other.schedule.version > record.schedule.version;
    });
  });
}

}  // namespace tunesmith
