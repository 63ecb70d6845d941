#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <random>
#include <vector>

#include "compiler/sketches/sketch.h"
#include "support/schedule.h"

namespace tunesmith {

using Random = std::mt19937_64;

// The legal schedules of one workload on one target, over all the sketches that fit it.
class ScheduleSpace {
 public:
  ScheduleSpace(const Workload& workload, const Target& target);

  // The schedule with the best estimate.
  const Schedule& fallback() const { return favourites().front(); }
  // That one, then the best of each other sketch that the estimate does not rule out. The first
  // call searches for them, which takes far longer than anything else here.
  const std::vector<Schedule>& favourites() const;

  bool Contains(const Schedule& schedule) const;

  // The legal schedule nearest to one for another workload or target, if its sketch fits here.
  std::optional<Schedule> Adapt(const Schedule& schedule) const;

  Schedule Sample(Random& random) const;

  // The rest take legal schedules.
  Schedule Mutate(const Schedule& schedule, Random& random) const;
  // Takes each decision from either parent. Of parents from two sketches, it is a mutation.
  Schedule Cross(const Schedule& a, const Schedule& b, Random& random) const;
  // With one decision at its next value, up or down.
  std::vector<Schedule> Neighbours(const Schedule& schedule) const;
  double EstimateCycles(const Schedule& schedule) const;
  double ArithmeticShare(const Schedule& schedule) const;
  Program Lower(const Schedule& schedule) const;

 private:
  struct Fitted {
    std::unique_ptr<Sketch> sketch;
    std::vector<Sketch::Decision> decisions;

    ChoiceList Sample(Random& random) const;
    ChoiceList Descend(ChoiceList choices) const;
    ChoiceList ChoicesOf(const Schedule& schedule) const;
    Schedule ToSchedule(ChoiceList choices) const;  // Made legal.
  };

  const Fitted* Find(const Schedule& schedule) const;
  const Fitted& Get(const Schedule& schedule) const;
  std::vector<Schedule> FindFavourites() const;

  std::vector<Fitted> sketches_;
  mutable std::once_flag favourites_found_;
  mutable std::vector<Schedule> favourites_;
};

}  // namespace tunesmith
