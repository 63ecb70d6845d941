#pragma once

#include <cstdint>

#include "runtime/arithmetic.h"
#include "runtime/list.h"
#include "support/isa.h"

// A compiled model as data. The compiler writes these structs into one block of bytes, which the
// executor of the same build reads, so the format is free to change.
//
// Every size and offset that a step needs is in a numbered register. Most registers hold
// constants; routines and arithmetic steps set the ones that depend on the data.

namespace tunesmith::runtime {

using Register = int64_t;

// Memory that tensors live in.
struct Buffer {
  enum class Kind : int64_t { kInput, kArena, kWeights, kSizedAtRunTime };
  Kind kind;
  int64_t offset;  // Within the arena or the weights.
};

struct Address {
  int64_t buffer;
  Register offset;  // In bytes.
};

// In a step's message, stands for the value of its next register.
constexpr char kNumberMark = '\1';

struct Step {
  enum class Kind : int64_t {
    kKernel,      // Calls kernel number `what`. The last address is its scratch.
    kRoutine,     // Calls Routine `what`. Its last registers hold the bytes at each address.
    kArithmetic,  // Applies Arithmetic `what`.
    kAllocate,    // Gives buffer `what` as many bytes as its register says.
    kGrow,        // The same, and keeps what the buffer holds.
    kCopy,        // Copies that many bytes from the second address to the first.
    kRequire,     // Fails with its message if its first register is zero, or as a report says.
    kJumpUnless,  // Goes on at step `what` if its register is zero.
  };
  Kind kind;
  int64_t what;
  int64_t outputs;  // How many of a routine's first addresses it writes.
  List<Address> addresses;
  List<Register> registers;
  List<Register> results;
  List<char> message;
};

// The most that a call may give for an open dimension, and for the elements of an input. Exporters
// pass sizes through int32.
constexpr int64_t kMaxOpenSize = INT32_MAX;
constexpr int64_t kMaxInputElements = int64_t{1} << 40;

// An input or an output of the model.
struct Port {
  List<char> name;    // Terminated.
  int64_t type_code;  // DLPack's.
  int64_t type_bits;
  List<Register> shape;
  int64_t open_axes;  // Of an input, a bit for each axis whose register the call sets.
  Address address;
};

struct Plan {
  Isa isa;
  uint8_t padding[3];
  CpuFeatures features;  // Those that the kernels use.
  int64_t sm;            // Of the GPU that runs the kernels, or zero.
  int64_t threads;
  int64_t weight_bytes;
  int64_t arena_bytes;
  int64_t max_arguments;    // The most addresses or registers in one step.
  List<char> signature;     // Terminated JSON.
  List<char> step_labels;   // For profiles. A line for each step: its FLOPs, bytes and name.
  List<int64_t> registers;  // Their first values.
  List<int64_t> kernels;    // Offsets into the code, of an entry or of a GPU image.
  List<Buffer> buffers;
  List<Step> steps;
  List<Port> inputs;
  List<Port> outputs;

  template <typename T>
  View<T> operator[](List<T> list) const {
    return {this, list};
  }
};

// The three parts of a compiled model, as loaded.
struct Model {
  const Plan* plan;
  const char* code;
  const char* weights;
};

}  // namespace tunesmith::runtime
