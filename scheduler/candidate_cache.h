#pragma once

#include <map>
#include <mutex>
#include <string>

#include "compiler/sketches/space.h"
#include "support/job.h"

namespace tunesmith {

// Compiles the candidates of one workload, and nothing twice: compiling is most of a trial's cost.
// Several threads may use it at once.
class CandidateCache {
 public:
  CandidateCache(const ScheduleSpace& space, const Target& target)
      : space_(space), target_(target) {}

  Candidate Get(const Schedule& schedule);

  // For a schedule that is unlikely to be timed again.
  void Forget(const Schedule& schedule);

 private:
  const ScheduleSpace& space_;
  const Target& target_;
  std::mutex mutex_;
  std::map<Schedule, Candidate> candidates_;
  std::map<std::string, MachineCode> packings_;  // By their text. Most schedules share theirs.
};

}  // namespace tunesmith
