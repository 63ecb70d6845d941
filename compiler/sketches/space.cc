#include "compiler/sketches/space.h"

#include <algorithm>
#include <cmath>
#include <tuple>

#include "compiler/backend.h"
#include "compiler/sketches/by_size.h"

namespace tunesmith {
namespace {

// Made legal.
Schedule ToSchedule(const Sketch& sketch, ChoiceList choices) {
  sketch.Legalize(choices);
  Schedule schedule{sketch.name(), sketch.version()};
  for (size_t index = 0; index < choices.size(); ++index)
    schedule.decisions.emplace(sketch.decisions()[index].name, choices[index]);
  return schedule;
}

Sketches AllThatFit(const Workload& workload, const Target& target) {
  Sketches sketches;
  for (FitSketch* fit : BackendOf(target).sketches) {
    if (std::unique_ptr<Sketch> sketch = fit(workload, target))
      sketches.push_back(std::move(sketch));
  }
  for (ComposeSketches* compose : BackendOf(target).compositions)
    std::ranges::move(compose(workload, target), std::back_inserter(sketches));
  return sketches;
}

}  // namespace

ScheduleSpace::ScheduleSpace(const Workload& workload, const Target& target)
    : sketches_(!workload.samples.empty() ? ComposeBySize(workload, target, AllThatFit)
                                          : AllThatFit(workload, target)) {}

const std::vector<Schedule>& ScheduleSpace::favourites() const {
  std::call_once(favourites_found_, [&] { favourites_ = FindFavourites(); });
  return favourites_;
}

std::vector<Schedule> ScheduleSpace::FindFavourites() const {
  constexpr double kHopeless = 2;
  const auto cycles = [&](const Schedule& schedule) { return EstimateCycles(schedule); };
  std::vector<Schedule> favourites;
  for (const auto& sketch : sketches_)
    favourites.push_back(ToSchedule(*sketch, sketch->Favourite()));
  std::ranges::stable_sort(favourites, {}, cycles);
  while (cycles(favourites.back()) > kHopeless * cycles(favourites.front())) favourites.pop_back();
  return favourites;
}

const Sketch* ScheduleSpace::Find(const Schedule& schedule) const {
  const auto found = std::ranges::find(sketches_, schedule.sketch, &Sketch::name);
  return found == sketches_.end() ? nullptr : found->get();
}

const Sketch& ScheduleSpace::Get(const Schedule& schedule) const {
  const Sketch* sketch = Find(schedule);
  Check(sketch != nullptr, "a schedule's sketch does not fit the workload");
  return *sketch;
}

bool ScheduleSpace::Contains(const Schedule& schedule) const { return Adapt(schedule) == schedule; }

std::optional<Schedule> ScheduleSpace::Adapt(const Schedule& schedule) const {
  const Sketch* sketch = Find(schedule);
  if (sketch == nullptr) return std::nullopt;
  return ToSchedule(*sketch, sketch->ChoicesNear(schedule));
}

Schedule ScheduleSpace::FromWinners(const Winners& winners) const {
  const Sketch& guess = Get(fallback());
  // Among equals, the larger samples decide, and then the estimate.
  const auto wins = [&](const std::unique_ptr<Sketch>& sketch) {
    std::tuple<int, size_t, bool> score = {0, 0, sketch.get() == &guess};
    for (size_t index = 0; index < winners.size(); ++index) {
      if (winners[index].empty() || winners[index][0].sketch != sketch->NameAt(index)) continue;
      ++std::get<0>(score);
      std::get<1>(score) = index;
    }
    return score;
  };
  const auto winner = std::ranges::max_element(sketches_, {}, wins);
  const auto measured = std::ranges::count_if(winners, [](const auto& w) { return !w.empty(); });
  const Sketch& sketch = 2 * ptrdiff_t{std::get<0>(wins(*winner))} >= measured ? **winner : guess;
  return ToSchedule(sketch, sketch.FromWinners(winners));
}

Schedule ScheduleSpace::Sample(Random& random) const {
  const Sketch& sketch = *sketches_[Below(sketches_.size(), random)];
  return ToSchedule(sketch, sketch.Sample(random));
}

Schedule ScheduleSpace::Mutate(const Schedule& schedule, Random& random) const {
  const Sketch& sketch = Get(schedule);
  ChoiceList choices = sketch.ChoicesNear(schedule);
  do {
    const size_t index = Below(choices.size(), random);
    const std::vector<int64_t>& values = sketch.decisions()[index].values;
    choices[index] = values[Below(values.size(), random)];
  } while (Below(2, random) == 0);
  return ToSchedule(sketch, choices);
}

Schedule ScheduleSpace::Cross(const Schedule& a, const Schedule& b, Random& random) const {
  if (a.sketch != b.sketch) return Mutate(a, random);
  const Sketch& sketch = Get(a);
  ChoiceList choices = sketch.ChoicesNear(a);
  const ChoiceList others = sketch.ChoicesNear(b);
  for (size_t index = 0; index < choices.size(); ++index) {
    if (Below(2, random) == 0) choices[index] = others[index];
  }
  return ToSchedule(sketch, choices);
}

std::vector<Schedule> ScheduleSpace::Neighbours(const Schedule& schedule) const {
  const Sketch& sketch = Get(schedule);
  const ChoiceList choices = sketch.ChoicesNear(schedule);
  std::vector<Schedule> neighbours;
  for (size_t index = 0; index < choices.size(); ++index) {
    const std::vector<int64_t>& values = sketch.decisions()[index].values;
    const ptrdiff_t start = std::ranges::find(values, choices[index]) - values.begin();
    for (const ptrdiff_t step : {-1, 1}) {
      // The next value may be made legal by being put back.
      ChoiceList changed = choices;
      for (ptrdiff_t at = start + step; at >= 0 && at < std::ssize(values); at += step) {
        changed[index] = values[at];
        if (Schedule neighbour = ToSchedule(sketch, changed); neighbour != schedule) {
          neighbours.push_back(std::move(neighbour));
          break;
        }
      }
    }
  }
  return neighbours;
}

double ScheduleSpace::EstimateCycles(const Schedule& schedule) const {
  const Sketch& sketch = Get(schedule);
  return sketch.EstimateCycles(sketch.ChoicesNear(schedule));
}

double ScheduleSpace::ArithmeticShare(const Schedule& schedule) const {
  const Sketch& sketch = Get(schedule);
  return sketch.ArithmeticShare(sketch.ChoicesNear(schedule));
}

Program ScheduleSpace::Lower(const Schedule& schedule) const {
  Check(Contains(schedule), "an illegal schedule is lowered");
  const Sketch& sketch = Get(schedule);
  return sketch.Lower(sketch.ChoicesNear(schedule));
}

}  // namespace tunesmith
