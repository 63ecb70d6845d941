#pragma once

#include <string>
#include <vector>

#include "compiler/workload/stage.h"
#include "support/numerics.h"

namespace tunesmith {

// The most bytes that a GPU thread moves at once. Their address has to be a multiple of that.
constexpr int64_t kWidestAccess = 16;

// A strided array that stages read or write.
struct Operand {
  enum class Role : uint8_t { kOutput, kInput, kConstant, kTemporary };

  Role role = Role::kInput;
  DType dtype = DType::kF32;
  Shape shape;
  Exprs strides;  // In elements, and never negative.
  // A power of two that divides its address wherever the model uses it, given that buffers start
  // at multiples of kWidestAccess. It is not in the key.
  int64_t alignment = kWidestAccess;
  int64_t bound = 0;  // If not 0, no integer in it has a greater magnitude.
};

// The number of elements from an operand's first to just past its last.
Expr SpanOf(const Operand& operand);

// What one kernel computes. It says nothing about how.
struct Workload {
  std::string key;                // A WorkloadKey's text.
  std::vector<Operand> operands;  // The output, then inputs and constants, then temporaries.
  std::vector<Stage> stages;      // They run in order.
  Exprs sizes;                    // The variables for dimensions that are known only at run time.
  std::vector<Dims> samples;      // Values of those at which to be fast, by ascending bulk.
  Numerics numerics;
  // Of a recurrence, one axis: all the stages run for each of its points, and a temporary holds
  // what the step before left in it.
  Axes steps;
  // For estimates: how often it runs in a row, with its constants still in the cache.
  int64_t repeats = 1;
};

// How many operands the caller passes: all but the temporaries.
int ArgumentCount(const Workload& workload);

// Whether it is fixed but for sizes that may be anything. A strip or a step of a whole is not.
bool HasOnlyOpenSizes(const Workload& workload);

// The measure of its size by which a sample is chosen for a call: the rows of its output, or if
// those are fixed, all its elements.
Expr BulkOf(const Workload& workload);

// With other values or variables in place of its sizes, and no samples.
Workload WithSizes(Workload workload, const Exprs& sizes);

// Arithmetic operations and bytes of arguments. Both are zero for a workload sized at run time.
double FlopsOf(const Workload& workload);
double BytesOf(const Workload& workload);

std::string ToString(const Workload& workload);

// Reports a bug unless every access has the right type and rank, and, as far as can be told, stays
// in bounds and reads only what has been written.
void Verify(const Workload& workload);

}  // namespace tunesmith
