#include "compiler/sketches/space.h"

#include <algorithm>
#include <cmath>

#include "compiler/backend.h"

namespace tunesmith {
namespace {

// The standard distributions differ between libraries, and the fallback must not.
size_t Below(size_t count, Random& random) { return random() % count; }

int64_t Nearest(const std::vector<int64_t>& values, int64_t wanted) {
  if (std::ranges::binary_search(values, wanted)) return wanted;
  const auto scale = [](int64_t value) {
    return std::log1p(std::max(0.0, static_cast<double>(value)));
  };
  return std::ranges::min(values, {},
                          [&](int64_t value) { return std::abs(scale(value) - scale(wanted)); });
}

}  // namespace

ChoiceList ScheduleSpace::Fitted::Sample(Random& random) const {
  ChoiceList choices;
  for (const Sketch::Decision& decision : decisions)
    choices.push_back(decision.values[Below(decision.values.size(), random)]);
  sketch->Legalize(choices);
  return choices;
}

// Changes two decisions at a time, since so many trade against each other: rows against vectors.
ChoiceList ScheduleSpace::Fitted::Descend(ChoiceList choices) const {
  double best = sketch->EstimateCycles(choices);
  ChoiceList trial;
  for (double before = HUGE_VAL; best < before;) {
    before = best;
    for (size_t i = 0; i < decisions.size(); ++i) {
      for (size_t j = i + 1; j < decisions.size(); ++j) {
        for (const int64_t first : decisions[i].values) {
          for (const int64_t second : decisions[j].values) {
            trial = choices;
            trial[i] = first;
            trial[j] = second;
            sketch->Legalize(trial);
            if (const double cycles = sketch->EstimateCycles(trial); cycles < best) {
              best = cycles;
              choices = trial;
            }
          }
        }
      }
    }
  }
  return choices;
}

ChoiceList ScheduleSpace::Fitted::ChoicesOf(const Schedule& schedule) const {
  ChoiceList choices;
  for (const Sketch::Decision& decision : decisions) {
    const auto found = schedule.decisions.find(std::string(decision.name));
    choices.push_back(
        Nearest(decision.values, found == schedule.decisions.end() ? 0 : found->second));
  }
  return choices;
}

Schedule ScheduleSpace::Fitted::ToSchedule(ChoiceList choices) const {
  sketch->Legalize(choices);
  Schedule schedule{std::string(sketch->name()), sketch->version()};
  for (size_t i = 0; i < decisions.size(); ++i)
    schedule.decisions.emplace(decisions[i].name, choices[i]);
  return schedule;
}

ScheduleSpace::ScheduleSpace(const Workload& workload, const Target& target) {
  for (FitSketch* fit : BackendOf(target).sketches) {
    if (std::unique_ptr<Sketch> sketch = fit(workload, target)) {
      std::vector<Sketch::Decision> decisions = sketch->Decisions();
      sketches_.push_back({std::move(sketch), std::move(decisions)});
    }
  }
}

const std::vector<Schedule>& ScheduleSpace::favourites() const {
  std::call_once(favourites_found_, [&] { favourites_ = FindFavourites(); });
  return favourites_;
}

std::vector<Schedule> ScheduleSpace::FindFavourites() const {
  constexpr int kStarts = 4;
  constexpr double kHopeless = 2;
  const auto cycles = [&](const Schedule& schedule) { return EstimateCycles(schedule); };
  std::vector<Schedule> favourites;
  for (const Fitted& fitted : sketches_) {
    Random random;
    std::vector<Schedule> minima(kStarts);
    for (Schedule& minimum : minima)
      minimum = fitted.ToSchedule(fitted.Descend(fitted.Sample(random)));
    favourites.push_back(std::ranges::min(minima, {}, cycles));
  }
  std::ranges::stable_sort(favourites, {}, cycles);
  while (cycles(favourites.back()) > kHopeless * cycles(favourites.front())) favourites.pop_back();
  return favourites;
}

const ScheduleSpace::Fitted* ScheduleSpace::Find(const Schedule& schedule) const {
  const auto found = std::ranges::find(sketches_, schedule.sketch,
                                       [](const Fitted& fitted) { return fitted.sketch->name(); });
  return found == sketches_.end() ? nullptr : &*found;
}

const ScheduleSpace::Fitted& ScheduleSpace::Get(const Schedule& schedule) const {
  const Fitted* fitted = Find(schedule);
  Check(fitted != nullptr, "a schedule's sketch does not fit the workload");
  return *fitted;
}

bool ScheduleSpace::Contains(const Schedule& schedule) const { return Adapt(schedule) == schedule; }

std::optional<Schedule> ScheduleSpace::Adapt(const Schedule& schedule) const {
  const Fitted* fitted = Find(schedule);
  if (fitted == nullptr) return std::nullopt;
  return fitted->ToSchedule(fitted->ChoicesOf(schedule));
}

Schedule ScheduleSpace::Sample(Random& random) const {
  const Fitted& fitted = sketches_[Below(sketches_.size(), random)];
  return fitted.ToSchedule(fitted.Sample(random));
}

Schedule ScheduleSpace::Mutate(const Schedule& schedule, Random& random) const {
  const Fitted& fitted = Get(schedule);
  ChoiceList choices = fitted.ChoicesOf(schedule);
  do {
    const size_t index = Below(choices.size(), random);
    const std::vector<int64_t>& values = fitted.decisions[index].values;
    choices[index] = values[Below(values.size(), random)];
  } while (Below(2, random) == 0);
  return fitted.ToSchedule(choices);
}

Schedule ScheduleSpace::Cross(const Schedule& a, const Schedule& b, Random& random) const {
  if (a.sketch != b.sketch) return Mutate(a, random);
  const Fitted& fitted = Get(a);
  ChoiceList choices = fitted.ChoicesOf(a);
  const ChoiceList others = fitted.ChoicesOf(b);
  for (size_t index = 0; index < choices.size(); ++index) {
    if (Below(2, random) == 0) choices[index] = others[index];
  }
  return fitted.ToSchedule(choices);
}

std::vector<Schedule> ScheduleSpace::Neighbours(const Schedule& schedule) const {
  const Fitted& fitted = Get(schedule);
  const ChoiceList choices = fitted.ChoicesOf(schedule);
  std::vector<Schedule> neighbours;
  for (size_t index = 0; index < choices.size(); ++index) {
    const std::vector<int64_t>& values = fitted.decisions[index].values;
    const ptrdiff_t start = std::ranges::find(values, choices[index]) - values.begin();
    for (const ptrdiff_t step : {-1, 1}) {
      // The next value may be made legal by being put back.
      ChoiceList changed = choices;
      for (ptrdiff_t at = start + step; at >= 0 && at < std::ssize(values); at += step) {
        changed[index] = values[at];
        if (Schedule neighbour = fitted.ToSchedule(changed); neighbour != schedule) {
          neighbours.push_back(std::move(neighbour));
          break;
        }
      }
    }
  }
  return neighbours;
}

double ScheduleSpace::EstimateCycles(const Schedule& schedule) const {
  const Fitted& fitted = Get(schedule);
  return fitted.sketch->EstimateCycles(fitted.ChoicesOf(schedule));
}

double ScheduleSpace::ArithmeticShare(const Schedule& schedule) const {
  const Fitted& fitted = Get(schedule);
  return fitted.sketch->ArithmeticShare(fitted.ChoicesOf(schedule));
}

Program ScheduleSpace::Lower(const Schedule& schedule) const {
  Check(Contains(schedule), "an illegal schedule is lowered");
  const Fitted& fitted = Get(schedule);
  return fitted.sketch->Lower(fitted.ChoicesOf(schedule));
}

}  // namespace tunesmith
