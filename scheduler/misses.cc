#include "scheduler/misses.h"

#include <algorithm>
#include <climits>
#include <cmath>
#include <map>

#include "compiler/from_key.h"
#include "compiler/jobs.h"
#include "compiler/targets.h"
#include "scheduler/choose_platform.h"
#include "support/interrupt.h"
#include "support/processor.h"
#include "support/text.h"

namespace tunesmith {
namespace {

// A miss gives the arithmetic of all its uses, and anyone who may read can give any.
Task TaskOf(const Miss& miss) {
  constexpr double kMostUses = 1 << 12;
  Workload workload = WorkloadOfKey(miss.key.workload);
  const double flops = FlopsOf(workload);
  const double uses = flops > 0 ? std::clamp(std::round(miss.flops / flops), 1.0, kMostUses) : 1;
  const double in_all_builds = uses * static_cast<double>(miss.builds);
  return {std::move(workload), static_cast<int>(std::clamp<double>(in_all_builds, 1, INT_MAX))};
}

// Which sketches have moved on. One workload that a sketch fits tells that for all its records.
class SketchAges {
 public:
  // False too if this release cannot build the key, since then none of its builds asks for it.
  bool IsOutdated(const Record& record) try {
    const Schedule& schedule = record.schedule;
    const auto sketch = std::pair(schedule.sketch, schedule.version);
    if (const auto known = outdated_.find(sketch); known != outdated_.end()) return known->second;
    const ScheduleSpace space(WorkloadOfKey(record.key.workload),
                              TargetOfMiss({record.key.target, record.key.threads}));
    const std::optional<Schedule> heir = space.Adapt(schedule);
    return !heir || (outdated_[sketch] = heir->version > schedule.version);
  } catch (const std::exception&) {
    ThrowIfInterrupted();
    return false;
  }

 private:
  std::map<std::pair<std::string, int>, bool> outdated_;
};

}  // namespace

Target TargetOfMiss(const Platform& platform) {
  if (MeansHost(platform.target) || TargetNameOrKind(platform.target) != platform.target)
    Refuse("{} is not a target's own name", Quoted(platform.target));
  if (NamesGpu(platform.target) && platform.threads != 1)
    Refuse("a GPU's records have one thread, and not {}", platform.threads);
  return TargetOn(platform);
}

double CostOf(const Miss& miss) {
  constexpr double kFlopsInTheTimeOfAByte = 10;
  const Target target = TargetOfMiss({miss.key.target, miss.key.threads});
  const Task task = TaskOf(miss);
  const ScheduleSpace space(task.workload, target);
  return task.uses * (1 + FlopsOf(task.workload) + kFlopsInTheTimeOfAByte * BytesOf(task.workload));
}

MissedModels::MissedModels(const std::vector<Miss>& misses) {
  std::map<std::pair<std::string, int64_t>, size_t> places;
  for (const Miss& miss : misses) {
    const auto [place, is_new] =
        places.emplace(std::pair(miss.model, miss.weight_bytes), portfolios_.size());
    if (is_new) portfolios_.push_back({.weight_bytes = miss.weight_bytes});
    portfolios_[place->second].tasks.push_back(&tasks_.emplace_back(TaskOf(miss)));
  }
  // An outdated record does not tell its model's size, which is at least that of these layers.
  for (Portfolio& portfolio : portfolios_) {
    int64_t bytes = 0;
    for (const Task* task : portfolio.tasks) bytes += WeightBytesOf(task->workload);
    portfolio.weight_bytes = std::max(portfolio.weight_bytes, bytes);
  }
}

int64_t WeightBytesOf(const Workload& workload) {
  int64_t bytes = 0;
  for (const Operand& operand : workload.operands) {
    if (operand.role == Operand::Role::kConstant)
      bytes += AsInteger(SpanOf(operand)).value() * SizeOf(operand.dtype);
  }
  return bytes;
}

void ExpectWorking(Measurer& measurer, const Target& target) {
  const Workload workload = WorkloadOfKey("relu(f32[64]) -> f32[64]");
  const ScheduleSpace space(workload, target);
  measurer.Submit(1, {.threads = target.threads,
                      .problem = BuildProblem(workload, target, 0),
                      .candidate = BuildCandidate(space.Lower(space.fallback()), target)});
  const Measurement result = measurer.Collect().at(0).measurement;
  if (result.outcome != Outcome::kOk)
    Fail(Status::kUnavailable, "no kernel can be measured: {}", Printable(result.cause));
}

std::vector<Key> OutdatedKeys(Store& store) {
  SketchAges ages;
  std::vector<Key> outdated;
  int64_t cursor = 0;
  do {
    const SummaryPage page = store.Summaries(cursor);
    std::vector<Key> suspects;
    for (const KeySummary& summary : page.summaries) {
      if (summary.winner && ages.IsOutdated(*summary.winner)) suspects.push_back(summary.key);
    }
    // An old winner may still lead the records of another sketch, which builds then take.
    for (const std::vector<Record>& records : store.Lookup(suspects, Neighbours::kOnMiss)) {
      const auto is_outdated = [&](const Record& record) { return ages.IsOutdated(record); };
      if (!records.empty() && std::ranges::all_of(records, is_outdated))
        outdated.push_back(records[0].key);
    }
    cursor = page.next;
  } while (cursor != 0);
  return outdated;
}

}  // namespace tunesmith
