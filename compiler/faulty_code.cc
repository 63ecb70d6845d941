#include "compiler/faulty_code.h"

#include <algorithm>
#include <stdexcept>

#include "compiler/jobs.h"

namespace tunesmith {

void FaultyCode::Add(const Trial& fault) {
  if (!space_.Contains(fault.schedule)) return;
  Outcome& known = faults_[fault.schedule];
  if (known != Outcome::kWrong) known = fault.measurement.outcome;
}

void FaultyCode::AddThoseOf(const Key& key, const std::vector<Trial>& faults) {
  for (const Trial& fault : faults) {
    if (fault.key == key) Add(fault);
  }
}

std::optional<Outcome> FaultyCode::FaultOf(const Schedule& schedule) const {
  if (faults_.contains(schedule)) return faults_.at(schedule);
  for (const Outcome outcome : {Outcome::kWrong, Outcome::kCrashed}) {
    if (HasTwin(schedule, outcome)) return outcome;
  }
  return std::nullopt;
}

bool FaultyCode::Bars(const Schedule& schedule) const {
  return faults_.contains(schedule) || HasTwin(schedule, Outcome::kWrong);
}

bool FaultyCode::HasFaultsIn(const std::string& sketch) const {
  return std::ranges::any_of(faults_,
                             [&](const auto& fault) { return fault.first.sketch == sketch; });
}

bool FaultyCode::HasTwin(const Schedule& schedule, Outcome outcome) const {
  return std::ranges::any_of(faults_, [&](const auto& fault) {
    return fault.second == outcome && fault.first.sketch == schedule.sketch && CodeOf(schedule) &&
           CodeOf(schedule) == CodeOf(fault.first);
  });
}

// Nothing for a schedule that does not build, which is for whoever needs its code to report.
const std::optional<Candidate>& FaultyCode::CodeOf(const Schedule& schedule) const {
  const auto [entry, is_new] = code_.try_emplace(schedule);
  try {
    if (is_new) entry->second = BuildCandidate(space_.Lower(schedule), target_);
  } catch (const std::logic_error&) {
    entry->second.reset();
  }
  return entry->second;
}

}  // namespace tunesmith
