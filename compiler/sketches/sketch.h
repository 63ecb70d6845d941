#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "compiler/tiles/program.h"
#include "support/target.h"

namespace tunesmith {

struct Decision {
  std::string_view name;
  std::vector<int64_t> values;  // Ascending.
};

inline std::vector<int64_t> UpTo(int64_t most) {
  std::vector<int64_t> values;
  for (int64_t value = 1; value <= most; ++value) values.push_back(value);
  return values;
}

inline std::vector<int64_t> PowersOfTwo(int64_t least, int64_t most) {
  std::vector<int64_t> values;
  for (int64_t value = least; value <= most; value *= 2) values.push_back(value);
  return values;
}

// One of each decision's values, in the order of the decisions.
using Choices = std::vector<int64_t>;

// A family of schedules, fitted to one workload and one target.
class Sketch {
 public:
  virtual ~Sketch() = default;

  virtual std::string_view name() const = 0;
  // Raise this when the same choices come to mean other code. Stored trials then stop counting.
  virtual int version() const = 0;
  virtual std::vector<Decision> Decisions() const = 0;

  // Changes choices that do not fit the hardware into near ones that do, and all that mean the
  // same code into one of them. Legal choices are those that it leaves alone.
  virtual void Legalize(Choices& choices) const = 0;

  // These take legal choices.
  virtual double EstimateCycles(const Choices& choices) const = 0;
  virtual Program Lower(const Choices& choices) const = 0;
  // The share of the definition's multiplications that the kernel makes.
  virtual double ArithmeticShare(const Choices&) const { return 1; }
};

// Each returns null if its sketch does not fit the workload.
std::unique_ptr<Sketch> FitContraction(const Workload& workload, const Target& target);
std::unique_ptr<Sketch> FitWinograd(const Workload& workload, const Target& target);
std::unique_ptr<Sketch> FitSparseRow(const Workload& workload, const Target& target);
std::unique_ptr<Sketch> FitWindow(const Workload& workload, const Target& target);
std::unique_ptr<Sketch> FitStages(const Workload& workload, const Target& target);  // Fits all.

std::unique_ptr<Sketch> FitGpuGemm(const Workload& workload, const Target& target);
std::unique_ptr<Sketch> FitGpuGemv(const Workload& workload, const Target& target);
std::unique_ptr<Sketch> FitGpuWindow(const Workload& workload, const Target& target);
std::unique_ptr<Sketch> FitGpuRows(const Workload& workload, const Target& target);
std::unique_ptr<Sketch> FitGpuStages(const Workload& workload, const Target& target);  // Fits all.

}  // namespace tunesmith
