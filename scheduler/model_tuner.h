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
  std::optional<std::vector<Tensor>> inputs;  // Otherwise they are made up.
  // Whether the measurer may have the weights and the inputs. If not, it gets stand-ins.
  bool shares_data = true;
  // Whether this machine can measure the target's code, and so judge data that is not shared.
  bool runs_here = false;
  ChooseFromStore choose;
  std::function<double()> seconds_left;  // Of the whole command. Empty without a limit.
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

// Tunes a model from its first trial to its verdict, and divides the time between the two.
class ModelTuner {
 public:
  // Builds the untuned model now, so that it cannot fail after the search.
  ModelTuner(const Model& model, const TuningContext& context, ModelRequest request);

  // What the limit leaves, once the steps after the search have theirs.
  std::optional<double> SearchSeconds() const;

  TuningResult Search(const Budget& budget, const OnProgress& on_progress);

  // Times the leaders inside the model, judges the winners, and times the model untuned and tuned.
  ModelOutcome Conclude(std::vector<TunedTask>& tasks);

 private:
  // Estimates in seconds, from what the untuned model took.
  struct Costs {
    double build = 0;
    double load = 0;
    double run = 0;
    double definition = 0;

    double Timing(int libraries) const;  // At the least.
    double Contest() const;
    double Judging() const;
    double Comparison() const;
  };

  double SecondsLeft() const;
  Verdict Judge(const std::vector<TunedTask>& tasks);
  ModelMeasurement Compare();

  const Model& model_;
  const TuningContext& context_;
  ModelRequest request_;
  ModelRunner timed_;
  Costs costs_;
  double timing_seconds_;  // For the comparison, beyond its least.
};

}  // namespace tunesmith
