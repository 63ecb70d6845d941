#pragma once

#include <span>
#include <string>

#include "compiler/sketches/sketch.h"
#include "support/job.h"
#include "support/schedule.h"

namespace tunesmith {

// What differs between making a kernel for a CPU and for a GPU.
struct Backend {
  std::span<FitSketch* const> sketches;  // The last fits everything.
  std::span<ComposeSketches* const> compositions;
  // What the estimates of two parts leave out of passing a temporary from one to the other.
  double (*handover_cycles)(const Target& target, const Operand& temporary);
  // Each stage in turn, as it is written. It can be adapted to any workload.
  Schedule (*plain_schedule)();

  // If `listing` is not null, it receives the text that was compiled.
  MachineCode (*generate)(const Kernel& kernel, const Target& target, std::string* listing);
  const char* listing_extension;
  // Fails unless this machine has what `generate` needs.
  void (*expect_tools)(const Target& target);

  // The threads that the host has for a workload's reference.
  int (*host_threads)(const Target& target);
};

const Backend& BackendOf(const Target& target);

}  // namespace tunesmith
