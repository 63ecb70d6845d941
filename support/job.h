#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "support/dtype.h"
#include "support/files.h"
#include "support/isa.h"

namespace tunesmith {

// For a CPU, one function with the signature of runtime/kernel.h. It imports nothing, and runs
// wherever it is copied to the start of a page. For a GPU, the image of runtime/cuda/image.h.
struct MachineCode {
  std::string bytes;
  int64_t entry = 0;
  int64_t scratch_bytes = 0;
  int64_t spilled_bytes = 0;  // Of a GPU thread's registers. Only the compiler's side knows it.
  CpuFeatures features = 0;   // Those that it uses. Likewise.

  bool operator==(const MachineCode&) const = default;
};

// Rewrites a constant operand in the order that a kernel reads it. The code's buffers are the
// packed copy, then the original.
struct PackingCode {
  int operand = 0;
  int64_t bytes = 0;
  MachineCode code;

  bool operator==(const PackingCode&) const = default;
};

// A workload under one schedule. The kernel's buffers are the workload's operands, with packed
// copies in place of their originals.
struct Candidate {
  MachineCode kernel;
  std::vector<PackingCode> packings;

  bool operator==(const Candidate&) const = default;
};

struct BufferDescription {
  DType dtype = DType::kF32;
  int64_t elements = 0;
  bool constant = false;
  double low = 0;  // The range of the values that it is filled with.
  double high = 0;

  bool operator==(const BufferDescription&) const = default;
};

// As after a ReLU, some of the elements of a float input are zero, if its range takes that in.
constexpr double kShareOfZeros = 0.25;

// What all the candidates of a workload are checked against.
struct Problem {
  std::vector<BufferDescription> buffers;  // The output, then the inputs.
  MachineCode reference;
  uint64_t seed = 0;
  double flops = 0;  // Sets the time limits.
  bool may_use_tf32 = false;

  bool operator==(const Problem&) const = default;
};

constexpr int kMaxJobThreads = 1024;

// Everything needed to check and time a candidate, on a machine that knows no operator.
struct Job {
  int threads = 1;
  Problem problem;
  Candidate candidate;
  std::optional<Candidate> anchor;  // Runs in turn with the candidate, to cancel drift.

  // All the weights of the model. They pass through the caches between two runs of one kernel.
  int64_t model_bytes = 0;
  int min_runs = 1;
  double min_seconds = 0;
  double give_up_ratio = 1e9;  // A candidate that is this much slower than the anchor ends early.
};

// Times builds of one model in turns, and compares the outputs of the others with the first's.
struct ModelJob {
  int threads = 1;
  std::vector<Path> libraries;       // Compiled with the default prefix.
  Path inputs;                       // The elements of each input, one after another.
  double flops = 0;                  // Sets the time limit.
  double seconds = 0;                // To spend on timing.
  std::vector<std::string> kernels;  // The keys of those to time one by one, too.
};

constexpr size_t kMaxProfiledKernels = 128;
constexpr size_t kMaxTurns = 256;

// The libraries, then the inputs.
std::vector<Path> FilesOf(const ModelJob& job);

// After so many seconds, the parts of a job count as hung. They are generous: what scalar code
// would take if it missed the cache all the time.
double ReferenceTimeLimit(const Job& job);
double CandidateTimeLimit(const Job& job);
double TimeLimit(const ModelJob& job);

}  // namespace tunesmith
