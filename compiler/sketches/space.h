#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "compiler/sketches/sketch.h"
#include "support/schedule.h"

namespace tunesmith {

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

  // For an open workload: with the sketch that has won at half its samples or more, or else the
  // fallback's.
  Schedule FromWinners(const Winners& winners) const;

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
  const Sketch* Find(const Schedule& schedule) const;
  const Sketch& Get(const Schedule& schedule) const;
  std::vector<Schedule> FindFavourites() const;

  Sketches sketches_;
  mutable std::once_flag favourites_found_;
  mutable std::vector<Schedule> favourites_;
};

}  // namespace tunesmith
