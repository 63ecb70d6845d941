#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "compiler/choose_schedules.h"
#include "measure/loaded_library.h"
#include "support/roofline.h"

namespace tunesmith {

// Builds a model, and loads it into this process.
std::unique_ptr<LoadedLibrary> BuildAndLoad(const Model& model, const Target& target,
                                            const std::vector<ChosenSchedule>& schedules,
                                            const IrDump& dump = {});

// Gives a library its inputs, or made-up ones that fit `ports`, and sees that it runs on them.
// Returns whether they are made up and decide how much work a run is.
bool RunOnce(LoadedLibrary& library, std::optional<std::vector<Tensor>> inputs,
             const std::vector<LoadedLibrary::Port>& ports);

// Of a library's runs, in seconds.
struct Latency {
  double median = 0;
  double p99 = 0;
  double spread = 0;  // The interquartile range.
  int64_t runs = 0;
};

// Takes a few seconds. The library needs its inputs.
Latency LatencyOf(LoadedLibrary& library);

// The least time that a kernel could take, and what holds it to that.
struct Bound {
  enum class By : uint8_t { kUnknown, kArithmetic, kMemory, kCache, kPassed };

  double seconds = 0;
  By by = By::kUnknown;
};

// All the calls of a kernel in one run.
struct KernelTime {
  std::string key;
  int calls = 0;
  double seconds = 0;
  double flops = 0;  // These two are zero where only a run can tell.
  double bytes = 0;
  Bound bound;
};

struct Profile {
  std::vector<KernelTime> kernels;   // Those that ran, the slowest first.
  std::optional<Roofline> roofline;  // For data of the model's size. A GPU has none.
  bool data_decides_the_work = false;
};

// Takes a few seconds. The library needs its inputs.
Profile ProfileOf(LoadedLibrary& library);

}  // namespace tunesmith
