#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "compiler/tiles/program.h"
#include "support/target.h"

namespace tunesmith {

// One of each decision's values, in the order of the decisions.
using ChoiceList = std::vector<int64_t>;

// A family of schedules, fitted to one workload and one target, as the search sees it. Sketches
// are written against named choices, and MakeSketch gives them this form.
class Sketch {
 public:
  struct Decision {
    std::string_view name;
    std::vector<int64_t> values;  // Ascending.
  };

  virtual ~Sketch() = default;

  virtual std::string_view name() const = 0;
  // It is raised when the same choices come to mean other code. Stored trials then stop counting.
  virtual int version() const = 0;
  virtual std::vector<Decision> Decisions() const = 0;

  // Changes choices that do not fit the hardware into near ones that do, and all that mean the
  // same code into one of them. Legal choices are those that it leaves alone.
  virtual void Legalize(ChoiceList& choices) const = 0;

  // These take legal choices.
  virtual double EstimateCycles(const ChoiceList& choices) const = 0;
  virtual Program Lower(const ChoiceList& choices) const = 0;
  // The share of the definition's multiplications that the kernel makes. Below 1 it transforms
  // the arithmetic, which the workload's numerics have to allow.
  virtual double ArithmeticShare(const ChoiceList& choices) const = 0;
};

// Returns null if its sketch does not fit the workload.
using FitSketch = std::unique_ptr<Sketch>(const Workload& workload, const Target& target);

FitSketch FitContraction;
FitSketch FitWinograd;
FitSketch FitSparseRow;
FitSketch FitWindow;
FitSketch FitStages;  // Fits all.

FitSketch FitGpuGemm;
FitSketch FitGpuGemv;
FitSketch FitGpuWindow;
FitSketch FitGpuRows;
FitSketch FitGpuStages;  // Fits all.

}  // namespace tunesmith
