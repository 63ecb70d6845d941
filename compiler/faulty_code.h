#pragma once

#include <map>
#include <optional>

#include "compiler/sketches/space.h"
#include "support/job.h"
#include "support/trial.h"

namespace tunesmith {

// What has been wrong or has crashed among one workload's schedules. Many schedules have twins,
// which differ in a decision that changes nothing, so it compares their machine code. It compiles
// only the schedules of a sketch that has a fault.
class FaultyCode {
 public:
  FaultyCode(const ScheduleSpace& space, const Target& target) : space_(space), target_(target) {}

  // A schedule that this version cannot build counts for nothing.
  void Add(const Trial& fault);
  void AddThoseOf(const Key& key, const std::vector<Trial>& faults);

  // The rest take legal schedules.

  // How this code has failed, under this schedule or another.
  std::optional<Outcome> FaultOf(const Schedule& schedule) const;

  // Whether no measurement can make it a winner. The twin of a schedule that crashed can earn its
  // place by passing its own check, since a crash may have come from outside.
  bool Bars(const Schedule& schedule) const;

  bool HasFaultsIn(const std::string& sketch) const;

 private:
  bool HasTwin(const Schedule& schedule, Outcome outcome) const;
  const std::optional<Candidate>& CodeOf(const Schedule& schedule) const;

  const ScheduleSpace& space_;
  const Target& target_;
  std::map<Schedule, Outcome> faults_;
  mutable std::map<Schedule, std::optional<Candidate>> code_;
};

}  // namespace tunesmith
