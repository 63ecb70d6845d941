#include "compiler/sketches/sketch.h"

#include <algorithm>
#include <cmath>

namespace tunesmith {

// Two at a time, since so many decisions trade against each other: rows against vectors.
ChoiceList Descend(const Sketch& sketch, ChoiceList choices) {
  const std::vector<Sketch::Decision>& decisions = sketch.decisions();
  double best = sketch.EstimateCycles(choices);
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
            sketch.Legalize(trial);
            if (const double cycles = sketch.EstimateCycles(trial); cycles < best) {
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

int64_t Sketch::Decision::Nearest(int64_t wanted) const {
  if (std::ranges::binary_search(values, wanted)) return wanted;
  const auto scale = [](int64_t value) {
    return std::log1p(std::max(0.0, static_cast<double>(value)));
  };
  return std::ranges::min(values, {},
                          [&](int64_t value) { return std::abs(scale(value) - scale(wanted)); });
}

ChoiceList Sketch::Sample(Random& random) const {
  ChoiceList choices;
  for (const Decision& decision : decisions_)
    choices.push_back(decision.values[Below(decision.values.size(), random)]);
  Legalize(choices);
  return choices;
}

ChoiceList Sketch::ChoicesNear(const Schedule& schedule) const {
  ChoiceList choices;
  for (const Decision& decision : decisions_) {
    const auto found = schedule.decisions.find(decision.name);
    choices.push_back(decision.Nearest(found == schedule.decisions.end() ? 0 : found->second));
  }
  return choices;
}

ChoiceList Sketch::FromWinners(const Winners& winners) const {
  const auto winner = std::ranges::find(winners.back(), name_, &Schedule::sketch);
  if (winner == winners.back().end()) return Favourite();
  ChoiceList choices = ChoicesNear(*winner);
  Legalize(choices);
  return choices;
}

ChoiceList Sketch::Favourite() const {
  constexpr int kStarts = 4;
  Random random;
  std::vector<ChoiceList> minima(kStarts);
  for (ChoiceList& minimum : minima) minimum = Descend(*this, Sample(random));
  return std::ranges::min(minima, {}, [&](const ChoiceList& c) { return EstimateCycles(c); });
}

}  // namespace tunesmith
