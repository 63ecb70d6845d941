#pragma once

#include <optional>
#include <vector>

#include "client/workspace.h"
#include "measure/measurer.h"
#include "scheduler/whole_model.h"

namespace tunesmith {

// Times a whole model, untuned and tuned, wherever a measurer measures.
class ModelTimer {
 public:
  struct Times {
    double untuned_seconds = 0;
    double tuned_seconds = 0;
    bool same_outputs = true;
    Gain gain;
  };

  // Checks the inputs and builds the untuned model now, so that neither fails after the tuning.
  ModelTimer(const Workspace& workspace, const std::optional<std::vector<Tensor>>& inputs);

  // Fails if the outputs differ, or differ from those without Winograd, unless the model is one in
  // which right builds can.
  Times Compare(const std::vector<ChosenSchedule>& schedules, Measurer& measurer) const;

  // With the inputs, for other builds of the model.
  const ModelJob& job() const { return job_; }

 private:
  void Build(const std::vector<ChosenSchedule>& schedules, const Path& library) const;
  // Returns whether the two libraries of a job gave the same outputs.
  bool Judge(const ModelMeasurement& result, std::string_view baseline,
             std::string_view advice) const;
  bool MatchesDirectBuild(Measurer& measurer) const;

  const Workspace& workspace_;
  bool made_up_inputs_;
  TemporaryFolder folder_;
  ModelJob job_;
};

}  // namespace tunesmith
