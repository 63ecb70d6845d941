#pragma once

#include <optional>
#include <string>
#include <vector>

#include "client/report/history.h"
#include "client/workspace.h"
#include "scheduler/latency_by_size.h"
#include "scheduler/profile.h"

// What a report says, apart from how it looks.

namespace tunesmith {

// A workload, or a routine of the runtime.
struct KernelFindings {
  std::string key;
  int uses = 0;
  double flops = 0;  // These three are of one use.
  double bytes = 0;
  std::optional<double> seconds;
  std::optional<ChosenSchedule> chosen;  // Nothing for a routine.
  Bound bound;                           // Of all its uses, under a measured roofline.
  bool transformed = false;              // It does less arithmetic than it is counted for.

  // Times over that of the chosen schedule, if that is tuned.
  std::vector<double> candidates;     // One for each that ran right.
  std::vector<double> confirmations;  // Of the chosen schedule itself.
  std::optional<double> anchor;
  int64_t trials = 0;  // Distinct schedules, with those that failed.

  double ModelSeconds() const { return uses * seconds.value_or(0); }
};

struct Findings {
  std::vector<KernelFindings> kernels;  // The most time first.
  std::vector<Milestone> history;       // Empty without records.
  std::vector<SizedLatency> sizes;      // Of an open model that can be run here.
  bool measured = false;                // Just now. Otherwise the times are those of the records.
  bool measured_roofline = false;       // Otherwise it has the best rates among the kernels.
  bool data_decides_the_work = false;
  std::optional<Roofline> roofline;

  double ModelSeconds() const;

  // What a model would gain if all uses of a kernel ran at its bound. Nothing if it has no time, or
  // passes the roof, which then says nothing about it.
  std::optional<double> OpenSeconds(const KernelFindings& kernel) const;
};

// `profile` is that of the model under `schedules`, if it can be run here.
Findings Gather(const Workspace& workspace, const std::vector<ChosenSchedule>& schedules,
                const std::optional<Profile>& profile);

}  // namespace tunesmith
