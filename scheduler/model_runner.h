#pragma once

#include <optional>
#include <vector>

#include "compiler/checked_model.h"
#include "compiler/library/library.h"
#include "compiler/stand_ins.h"
#include "measure/loaded_library.h"
#include "measure/measurer.h"
#include "tunedb/store.h"

namespace tunesmith {

// Goes after the message of a run that failed on made-up inputs.
constexpr char kMadeUpInputsAdvice[] =
    "\n  its inputs were made up: give real ones with --inputs DIR";

// With each open dimension at its usual size.
std::vector<LoadedLibrary::Port> InputPorts(const Model& model);

// Runs builds of one model on one set of inputs, wherever a measurer measures.
class ModelRunner {
 public:
  // Without `inputs` it makes some up.
  ModelRunner(Model model, const std::optional<std::vector<Tensor>>& inputs, Target target,
              int threads, Measurer& measurer);
  ModelRunner(StandIn stand_in, Target target, int threads, Measurer& measurer);

  const Model& model() const { return model_; }
  bool stands_in() const { return stands_in_; }
  bool makes_up_inputs() const;

  // From now on, the untuned build has none of the schedules that the store bars at present.
  void AvoidFaultsIn(Store& store);

  // Each is made when it is first asked for. The job has the inputs, and no library.
  const Path& Untuned();
  const ModelJob& Job();
  const Schedules& UntunedSchedules();

  // Writes a library of the model. No kernel is compiled twice, however many have it.
  void Build(const Schedules& schedules, const Path& library, const IrDump& dump = {});

  // A place for a library, which lasts as long as the runner.
  Path PathFor(const std::string& name) const { return folder_.path() / (name + ".so"); }

  // Times libraries in turns, or with no `seconds` runs each once.
  ModelMeasurement Measure(const std::vector<Path>& libraries, double seconds = 0);

  // Whether the libraries ran. If not, that is an error, unless the cause may be stand-ins, or a
  // branch that only made-up inputs take.
  bool Ran(const ModelMeasurement& result) const;

 private:
  void WriteInputs(const std::vector<Tensor>& made_up) const;

  Model model_;
  SomeInputs given_;
  bool stands_in_ = false;
  Target target_;
  Measurer& measurer_;
  TemporaryFolder folder_;
  ModelJob job_;
  std::vector<Trial> faults_;
  std::optional<Schedules> untuned_schedules_;
  Path untuned_;
  CompiledTasks compiled_;
};

}  // namespace tunesmith
