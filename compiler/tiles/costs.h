#pragma once

#include <cstdint>

#include "compiler/expr/size.h"
#include "compiler/workload/nest.h"
#include "compiler/workload/workload.h"
#include "support/target.h"

// What the sketches' estimates share. The figures are rough ones for a recent server core. They
// have to rank schedules, not to predict times.

namespace tunesmith {

// Floating-point vector instructions that a core starts in a cycle, and the cycles that one takes.
constexpr double kVectorPipes = 2;
constexpr double kVectorLatency = 4;
constexpr double kMemoryCyclesPerByte = 0.25;
constexpr double kCrossCoreCyclesPerByte = 0.1;

inline double Real(int64_t count) { return static_cast<double>(count); }

// Whether a core can add vectors while all its multipliers are busy.
bool HasSeparateAdders(const Target& target);

int LanesOf(const Target& target, DType dtype);
// Those of its terms or its values. Bytes that are only moved or compared fill whole registers.
int LanesOf(const Target& target, const Nest& nest);

// The cycles to evaluate `e` for one vector along `axis`.
double VectorCycles(const Expr& e, const Axis& axis, int lanes);

// The cycles to bring a byte to the core from the nearest cache that holds `footprint` bytes.
double CyclesPerByte(const Target& target, double footprint);

// What arithmetic does not hide of writing `bytes` and reading them back, when a core touches
// `footprint` bytes in between.
double HandoverCycles(const Target& target, double bytes, double footprint);
// The same for a whole temporary, which all the threads write before any reads it.
double HandoverCycles(const Target& target, const Operand& temporary);

// The time of `cycles` of work that is cut into `tasks` equal parallel tasks.
double ParallelCycles(const Target& target, double cycles, int64_t tasks);

// The number of tasks for a decision `tasks` that counts them per thread, or is zero for none.
int64_t TaskCount(const Target& target, int64_t per_thread);

}  // namespace tunesmith
