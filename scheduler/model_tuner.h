#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "scheduler/gain.h"
#include "scheduler/judge.h"
#include "scheduler/whole_model.h"

namespace tunesmith {

// What keeps this machine from measuring a target's code, if anything.
std::optional<std::string> WhyItCannotRunHere(const Target& target);

struct ModelRequest {
  const Model* model;
  std::optional<std::vector<Tensor>> inputs;  // Otherwise they are made up.
  // Whether the measurer may have the weights and the inputs. If not, it gets stand-ins.
  bool shares_data = true;
  // Whether this machine can measure the target's code, and so judge data that is not shared.
  bool runs_here = false;
  ChooseFromStore choose;
  IrDump dump;
};

struct ModelOutcome {
  Verdict verdict = Verdict::kRight;
  double untuned_seconds = 0;
  double tuned_seconds = 0;
  Gain gain;
  // Why the run failed on data that is not real, if so. The times are then the kernels' sums.
  std::optional<std::string> untimed;
  std::optional<std::string> difference;  // Between the untuned outputs and the tuned.
  // Whether the data decides how much work a run is, and the times are of data that is not real.
  bool made_up_work = false;
};

// Tunes models from their first trial to their verdicts, and divides the time between the two.
class ModelTuner {
 public:
  using SecondsLeft = std::function<double()>;  // Of the whole command. Empty without a limit.

  // Builds the untuned models now, so that they cannot fail after the search.
  ModelTuner(std::vector<ModelRequest> requests, const TuningContext& context,
             SecondsLeft seconds_left);
  ~ModelTuner();

  // What the limit leaves, once the steps after the search have theirs.
  std::optional<double> SearchSeconds() const;

  TuningResult Search(const Budget& budget, const OnProgress& on_progress);

  // For each model: times the leaders inside it, judges the winners, and times it untuned and
  // tuned.
  std::vector<ModelOutcome> Conclude(TuningResult& result);

 private:
  class Subject;

  double Left() const;
  double SecondsForVerdicts() const;

  const TuningContext& context_;
  SecondsLeft seconds_left_;
  std::vector<std::unique_ptr<Subject>> subjects_;
  double timing_seconds_;  // For each comparison, beyond its least.
};

}  // namespace tunesmith
