#pragma once

#include <memory>
#include <random>
#include <string>
#include <vector>

#include "compiler/tiles/program.h"
#include "support/schedule.h"
#include "support/target.h"

namespace tunesmith {

using Random = std::mt19937_64;

// The standard distributions differ between libraries, and the fallback must not.
inline size_t Below(size_t count, Random& random) { return random() % count; }

// One of each decision's values, in the order of the decisions.
using ChoiceList = std::vector<int64_t>;

// For each sample of an open workload, the schedules that were measured at its size, best first.
using Winners = std::vector<std::vector<Schedule>>;

// A family of schedules, fitted to one workload and one target, as the search sees it. Sketches
// are written against named choices, and MakeSketch gives them this form.
class Sketch {
 public:
  struct Decision {
    std::string name;
    std::vector<int64_t> values;  // Ascending.
    bool packs = false;           // It decides how constants are packed.

    int64_t Nearest(int64_t wanted) const;
  };

  Sketch(std::string name, int version, std::vector<Decision> decisions)
      : name_(std::move(name)), version_(version), decisions_(std::move(decisions)) {}
  virtual ~Sketch() = default;

  const std::string& name() const { return name_; }
  // It is raised when the same choices come to mean other code. Stored trials then stop counting.
  int version() const { return version_; }
  const std::vector<Decision>& decisions() const { return decisions_; }

  // These give legal choices: any, and those with the best estimate that a descent finds.
  ChoiceList Sample(Random& random) const;
  virtual ChoiceList Favourite() const;
  // For an open workload: legal choices that follow the winners, as far as they are of this sketch.
  virtual ChoiceList FromWinners(const Winners& winners) const;
  // What it is called where it serves that sample.
  virtual const std::string& NameAt(size_t /*sample*/) const { return name(); }

  // The nearest to those of a schedule for any workload. They need not be legal.
  ChoiceList ChoicesNear(const Schedule& schedule) const;

  // Changes choices that do not fit the hardware into near ones that do, and all that mean the
  // same code into one of them. Legal choices are those that it leaves alone.
  virtual void Legalize(ChoiceList& choices) const = 0;

  // These take legal choices.
  virtual double EstimateCycles(const ChoiceList& choices) const = 0;
  virtual Program Lower(const ChoiceList& choices) const = 0;
  // The share of the definition's multiplications that the kernel makes. Below 1 it transforms
  // the arithmetic, which the workload's numerics have to allow.
  virtual double ArithmeticShare(const ChoiceList& /*choices*/) const { return 1; }

 private:
  std::string name_;
  int version_;
  std::vector<Decision> decisions_;
};

// The choices at which changes of two decisions at a time stop lowering the estimate.
ChoiceList Descend(const Sketch& sketch, ChoiceList choices);

// Returns null if its sketch does not fit the workload.
using FitSketch = std::unique_ptr<Sketch>(const Workload& workload, const Target& target);

FitSketch FitContraction;
FitSketch FitCoded;
FitSketch FitWinograd;
FitSketch FitPaired;
FitSketch FitSparseRow;
FitSketch FitDots;
FitSketch FitWindow;
FitSketch FitStages;  // Fits all.

FitSketch FitGpuGemm;
FitSketch FitGpuMma;
FitSketch FitGpuGemv;
FitSketch FitGpuCoded;
FitSketch FitGpuAttention;
FitSketch FitGpuSteps;
FitSketch FitGpuWindow;
FitSketch FitGpuRows;
FitSketch FitGpuStages;  // Fits all.

// These make sketches out of the sketches of a workload's parts.
using Sketches = std::vector<std::unique_ptr<Sketch>>;
using ComposeSketches = Sketches(const Workload& workload, const Target& target);

ComposeSketches ComposeInTurn;
ComposeSketches ComposeStrips;
ComposeSketches ComposeSteps;

}  // namespace tunesmith
