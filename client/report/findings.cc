#include "client/report/findings.h"

#include <algorithm>
#include <map>

#include "support/arithmetic.h"
#include "tunedb/ranking.h"

namespace tunesmith {
namespace {

void AddTrials(KernelFindings& kernel, const std::vector<Trial>& trials) {
  std::map<Schedule, std::vector<const Trial*>> by_schedule;
  for (const Trial& trial : trials) by_schedule[trial.schedule].push_back(&trial);
  kernel.trials += std::ssize(by_schedule);
  if (kernel.chosen->source != Source::kTuned) return;

  const std::vector<Record> records = RankRecords(trials);
  const auto record = std::ranges::find(records, kernel.chosen->schedule, &Record::schedule);
  if (record == records.end()) return;  // It is open, or has just been disqualified.
  kernel.seconds = record->seconds;
  kernel.anchor = 1 / record->ratio;
  for (const auto& [schedule, runs] : by_schedule) {
    std::vector<double> times;
    for (const Trial* trial : runs) {
      if (trial->measurement.outcome != Outcome::kOk || trial->anchor != record->anchor) continue;
      times.push_back(trial->measurement.ratio / record->ratio);
      if (Confirms(*trial) && schedule == record->schedule)
        kernel.confirmations.push_back(times.back());
    }
    if (!times.empty()) kernel.candidates.push_back(Median(times));
  }
}

// A kernel in a branch that was not taken has no time, whatever its records say.
void TakeTimesFrom(const Profile& profile, std::vector<KernelFindings>& kernels) {
  for (KernelFindings& kernel : kernels) kernel.seconds.reset();
  for (const auto& [key, calls, seconds, flops, bytes, bound] : profile.kernels) {
    auto kernel = std::ranges::find(kernels, key, &KernelFindings::key);
    if (kernel == kernels.end()) kernel = kernels.insert(kernel, {key, calls});
    kernel->seconds = seconds / kernel->uses;
    kernel->flops = flops / kernel->uses;
    kernel->bytes = bytes / kernel->uses;
    kernel->bound = bound;
  }
}

std::optional<Roofline> BestRates(const std::vector<KernelFindings>& kernels) {
  Roofline best;
  for (const KernelFindings& kernel : kernels) {
    if (!kernel.seconds) continue;
    best.bytes_per_second = std::max(best.bytes_per_second, kernel.bytes / *kernel.seconds);
    if (!kernel.transformed)
      best.flops_per_second = std::max(best.flops_per_second, kernel.flops / *kernel.seconds);
  }
  if (best.flops_per_second == 0 || best.bytes_per_second == 0) return std::nullopt;
  return best;
}

}  // namespace

double Findings::ModelSeconds() const {
  double seconds = 0;
  for (const KernelFindings& kernel : kernels) seconds += kernel.ModelSeconds();
  return seconds;
}

std::optional<double> Findings::OpenSeconds(const KernelFindings& kernel) const {
  if (!roofline || !kernel.seconds || kernel.bytes == 0) return std::nullopt;
  if (measured_roofline) {
    if (kernel.bound.by == Bound::By::kPassed) return std::nullopt;
    return std::max(0.0, kernel.ModelSeconds() - kernel.bound.seconds);
  }
  const double bound = roofline->LeastSeconds(kernel.flops, kernel.bytes);
  if (*kernel.seconds < bound) return std::nullopt;
  return kernel.uses * (*kernel.seconds - bound);
}

Findings Gather(const Workspace& workspace, const std::vector<ChosenSchedule>& schedules,
                const std::optional<Profile>& profile) {
  Findings findings{.measured = profile.has_value(),
                    .measured_roofline = profile && profile->roofline,
                    .data_decides_the_work = profile && profile->data_decides_the_work};
  std::vector<WorkloadTrials> tuning;
  for (size_t index = 0; index < schedules.size(); ++index) {
    const auto& [workload, uses, samples] = workspace.model.tasks[index];
    KernelFindings& kernel = findings.kernels.emplace_back(KernelFindings{
        workload.key, uses, FlopsOf(workload), BytesOf(workload), {}, schedules[index]});
    kernel.transformed =
        ScheduleSpace(workload, workspace.target).ArithmeticShare(schedules[index].schedule) < 1;
    if (!workspace.store) continue;
    for (const Task& fixed : workspace.model.tasks[index].measured()) {
      tuning.push_back({uses, workspace.store->Trials(KeyFor(fixed.workload, workspace.target))});
      AddTrials(kernel, tuning.back().trials);
    }
  }
  findings.history = ReplayTuning(tuning);
  if (profile) TakeTimesFrom(*profile, findings.kernels);
  findings.roofline = findings.measured_roofline ? profile->roofline : BestRates(findings.kernels);
  std::ranges::stable_sort(findings.kernels, std::greater(), &KernelFindings::ModelSeconds);
  return findings;
}

}  // namespace tunesmith
