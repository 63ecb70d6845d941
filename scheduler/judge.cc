#include "scheduler/judge.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "compiler/jobs.h"
#include "compiler/with_numerics.h"
#include "scheduler/stored_schedules.h"

namespace tunesmith {
namespace {

struct Fault {
  size_t task;
  Schedules witness;  // Under these the model is right.
};

// What speaks for a witness's schedule that is barred. One that was wrong on other data is there
// for its way of summing, so it is another of its sketch, if any is left.
Schedule SoundKinOf(const Schedule& barred, const ScheduleSpace& space, const Key& key,
                    const FaultyCode& faulty) {
  constexpr int kDraws = 200;
  std::set<std::pair<double, Schedule>> kin;
  if (faulty.FaultOf(barred) == Outcome::kWrong) {
    Random random;
    for (int draw = 0; draw < kDraws; ++draw) {
      const Schedule drawn = space.Sample(random);
      if (drawn.sketch == barred.sketch) kin.emplace(space.EstimateCycles(drawn), drawn);
    }
  }
  for (const auto& [cycles, schedule] : kin) {
    if (!faulty.FaultOf(schedule)) return schedule;
  }
  return ChooseSchedule(space, key, {}, faulty).schedule;
}

class Judge {
 public:
  Judge(ModelRunner& runner, const TuningContext& context, const std::vector<TunedTask>& tasks,
        const ChooseFromStore& choose)
      : runner_(runner),
        model_(runner.model()),
        context_(context),
        tasks_(tasks),
        choose_(choose) {}

  Verdict Run() {
    for (chosen_ = choose_(); Departs(chosen_, nullptr);) {
      const std::optional<Fault> fault = FindFault();
      if (!fault) return Verdict::kMagnifiesRounding;
      // The runners-up often share the winner's method, and so its fault.
      Schedules alone = fault->witness;
      do {
        Bar(*fault);
        alone[fault->task] = chosen_[fault->task];
      } while (Differs(fault->task, fault->witness) && Departs(alone, &fault->witness));
    }
    return ran_ ? Verdict::kRight : Verdict::kNotRun;
  }

 private:
  bool Departs(const Schedules& suspect, const Schedules* witness) {
    const auto [checked, schedules] = WithChecks(model_, context_.target, suspect, witness);
    const Path library = runner_.PathFor("checked");
    WriteLibrary(checked, context_.target, schedules, {library});
    const ModelMeasurement result = runner_.Measure({library});
    if (result.cause.find(kDeparture) != std::string::npos) return true;
    ran_ = runner_.Ran(result);
    return false;
  }

  bool Differs(size_t task, const Schedules& witness) const {
    return chosen_[task].schedule != witness[task].schedule;
  }

  // A kernel is at fault only if others get the model right. An untuned build's are no authority,
  // so they are one witness of two, and each is held to the definition itself.
  std::optional<Fault> FindFault() {
    const Model direct = WithNumerics(model_, {.may_transform = false});
    for (Schedules witness :
         {ChooseSchedules(direct, context_.target, {}), PlainSchedules(model_, context_.target)}) {
      ReplaceBarred(witness);
      if (const std::optional<size_t> task = FindCulprit(witness)) return Fault{*task, witness};
    }
    return std::nullopt;
  }

  // A barred schedule may crash, and could not take the culprit's place.
  void ReplaceBarred(Schedules& witness) const {
    const Target& target = context_.target;
    const std::vector<Trial> faults = StoredFaults(context_.store, model_, target);
    for (size_t task = 0; task < witness.size(); ++task) {
      const Key key = KeyFor(model_.tasks[task].workload, target);
      const ScheduleSpace space(model_.tasks[task].workload, target);
      FaultyCode faulty(space, target);
      faulty.AddThoseOf(key, faults);
      Schedule& schedule = witness[task].schedule;
      if (faulty.FaultOf(schedule)) schedule = SoundKinOf(schedule, space, key, faulty);
    }
  }

  // Puts the chosen schedules in place of the witness's, and bisects for the one that tips it.
  std::optional<size_t> FindCulprit(const Schedules& witness) {
    std::vector<size_t> suspects;
    for (size_t task = 0; task < chosen_.size(); ++task) {
      if (Differs(task, witness)) suspects.push_back(task);
    }
    // Where errors add up, the last is blamed. That should be one with a method of its own.
    std::ranges::stable_partition(suspects, [&](size_t task) {
      return chosen_[task].schedule.sketch == witness[task].schedule.sketch;
    });
    const auto departs_with = [&](size_t count) {
      Schedules mixed = witness;
      for (const size_t task : suspects | std::views::take(count)) mixed[task] = chosen_[task];
      return Departs(mixed, &witness);
    };
    size_t right = 0;
    size_t wrong = suspects.size();
    if (suspects.empty() || !departs_with(wrong) || departs_with(right)) return std::nullopt;
    while (wrong - right > 1) {
      const size_t middle = (right + wrong) / 2;
      (departs_with(middle) ? wrong : right) = middle;
    }
    return suspects[right];
  }

  // The cause goes to the database, so it tells nothing of the data.
  void Bar(const Fault& fault) {
    const Workload& workload = model_.tasks[fault.task].workload;
    const Schedule culprit = chosen_[fault.task].schedule;
    const Schedule& witness = fault.witness[fault.task].schedule;
    const auto tuned = std::ranges::find(tasks_, workload.key, &TunedTask::key);
    const bool tunable = tuned != tasks_.end();
    if (!barred_.emplace(fault.task, culprit).second) FailFor(workload);
    Keep({.key = KeyFor(workload, context_.target),
          .device = tunable ? tuned->device : "",
          .schedule = culprit,
          .anchor = tunable ? tuned->anchor : culprit,
          .timing = Timing::kInModel,
          .measurement = {Outcome::kWrong,
                          fmt::format("it made a whole model wrong, which is right under {}",
                                      ToString(witness))}});
    if (!tunable || chosen_[fault.task].source == Source::kTuned) return;
    Keep(Confirm(*tuned, witness));
    if (chosen_[fault.task].source != Source::kTuned) FailFor(workload);
  }

  // A search would propose more of what was fastest, where this one is known to be right.
  Trial Confirm(const TunedTask& tuned, const Schedule& schedule) const {
    constexpr uint64_t kFirstJob = uint64_t{3} << 61;
    const Target& target = context_.target;
    context_.measurer.Submit(kFirstJob + barred_.size(),
                             {.threads = target.threads,
                              .problem = BuildProblem(tuned.task->workload, target, context_.seed),
                              .candidate = BuildCandidate(tuned.space->Lower(schedule), target),
                              .anchor = BuildCandidate(tuned.space->Lower(tuned.anchor), target),
                              .model_bytes = tuned.model_bytes,
                              .min_runs = 3});
    const Measurer::Result result = context_.measurer.Collect().at(0);
    return {.key = tuned.winner.key,
            .device = result.device,
            .schedule = schedule,
            .anchor = tuned.anchor,
            .timing = Timing::kLong,
            .measurement = result.measurement,
            .estimate = tuned.space->EstimateCycles(schedule)};
  }

  void Keep(Trial trial) {
    trial.id = NewId();
    context_.store.Add({trial});
    if (context_.on_stored) context_.on_stored(trial);
    chosen_ = choose_();
  }

  [[noreturn]] static void FailFor(const Workload& workload) {
    Fail(Status::kWrongResult, "no schedule is left that gets the model right for workload\n  {}",
         workload.key);
  }

  ModelRunner& runner_;
  const Model& model_;
  const TuningContext& context_;
  const std::vector<TunedTask>& tasks_;
  const ChooseFromStore& choose_;
  Schedules chosen_;
  std::set<std::pair<size_t, Schedule>> barred_;
  bool ran_ = false;
};

}  // namespace

Verdict JudgeModel(ModelRunner& runner, const TuningContext& context,
                   const std::vector<TunedTask>& tasks, const ChooseFromStore& choose) {
  return Judge(runner, context, tasks, choose).Run();
}

}  // namespace tunesmith
