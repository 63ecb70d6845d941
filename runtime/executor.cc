#include "runtime/executor.h"

#include <algorithm>
#include <cinttypes>
#include <cstdio>
#include <cstring>

#include "runtime/hardware.h"
#include "runtime/last_error.h"
#include "runtime/routines.h"

namespace tunesmith::runtime {
namespace {

// False on overflow.
bool Calculate(Arithmetic operation, const int64_t* operands, int64_t& result) {
  const int64_t a = operands[0];
  const int64_t b = operands[1];
  switch (operation) {
    case Arithmetic::kAdd: return !__builtin_add_overflow(a, b, &result);
    case Arithmetic::kSubtract: return !__builtin_sub_overflow(a, b, &result);
    case Arithmetic::kMultiply: return !__builtin_mul_overflow(a, b, &result);
    case Arithmetic::kDivide:
      if (b == -1) return !__builtin_sub_overflow(0, a, &result);
      result = b == 0 ? 0 : a / b;
      break;
    case Arithmetic::kRemainder: result = b == 0 || b == -1 ? 0 : a % b; break;
    case Arithmetic::kMinimum: result = std::min(a, b); break;
    case Arithmetic::kMaximum: result = std::max(a, b); break;
    case Arithmetic::kLess: result = a < b; break;
    case Arithmetic::kLessEqual: result = a <= b; break;
    case Arithmetic::kEqual: result = a == b; break;
    case Arithmetic::kAnd: result = a & b; break;
    case Arithmetic::kOr: result = a | b; break;
    case Arithmetic::kXor: result = a ^ b; break;
    case Arithmetic::kSelect: result = a != 0 ? b : operands[2]; break;
  }
  return true;
}

bool FailWith(Plan::View<char> message, const int64_t* numbers) {
  char text[1024];
  size_t length = 0;
  for (const char c : message) {
    const size_t room = sizeof(text) - length;
    length += c == kNumberMark ? snprintf(text + length, room, "%" PRId64, *numbers++)
                               : snprintf(text + length, room, "%c", c);
    if (length >= sizeof(text)) break;
  }
  return Failure("%s", text);
}

bool OutOfMemory(int64_t bytes) {
  return Failure("out of memory: cannot allocate %" PRId64 " bytes", bytes);
}

}  // namespace

bool Executor::Start(const Model& model, int threads) {
  model_ = model;
  const Plan& plan = *model.plan;
  if (!arena_.Reserve(plan.arena_bytes) || !registers_.Allocate(plan.registers.size) ||
      !buffers_.Allocate(plan.buffers.size) || !own_pages_.Allocate(plan.buffers.size) ||
      !address_arguments_.Allocate(plan.max_arguments) ||
      !size_arguments_.Allocate(plan.max_arguments)) {
    return OutOfMemory(plan.arena_bytes);
  }
  std::copy_n(plan[plan.registers].begin(), plan.registers.size, registers_.begin());
  for (int64_t index = 0; index < plan.buffers.size; ++index) {
    const Buffer& buffer = plan[plan.buffers][index];
    if (buffer.kind == Buffer::Kind::kArena) buffers_[index] = arena_.data() + buffer.offset;
    if (buffer.kind == Buffer::Kind::kWeights) {
      buffers_[index] = const_cast<char*>(model.weights) + buffer.offset;
    }
  }
  return pool_.Start(threads) || Failure("cannot start %d threads", threads);
}

bool Executor::Bind(int64_t buffer, const void* data, int64_t bytes) {
  if (!Owns(data)) {
    buffers_[buffer] = static_cast<char*>(const_cast<void*>(data));
    return true;
  }
  // An output of the last run, which this run would overwrite while it still needs it.
  if (!Allocate(buffer, bytes, false)) return false;
  memmove(buffers_[buffer], data, bytes);
  return true;
}

bool Executor::Run(double* step_seconds) {
  const auto steps = (*model_.plan)[model_.plan->steps];
  if (step_seconds != nullptr) std::fill_n(step_seconds, steps.size, 0.0);
  for (int64_t next = 0; next < steps.size;) {
    const int64_t index = next++;
    const int64_t start = step_seconds != nullptr ? MonotonicNanoseconds() : 0;
    if (!RunStep(steps[index], next)) return false;
    if (step_seconds != nullptr) {
      step_seconds[index] += static_cast<double>(MonotonicNanoseconds() - start) * 1e-9;
    }
  }
  return true;
}

bool Executor::RunStep(const Step& step, int64_t& next) {
  const Plan& plan = *model_.plan;
  const auto results = plan[step.results];
  GatherArguments(step);
  void* const* addresses = address_arguments_.begin();
  const int64_t* sizes = size_arguments_.begin();
  switch (step.kind) {
    case Step::Kind::kKernel: {
      const KernelCall call = pool_.Call(addresses, sizes, addresses[step.addresses.size - 1]);
      reinterpret_cast<KernelFunction>(const_cast<char*>(model_.code) + step.what)(&call);
      break;
    }
    case Step::Kind::kRoutine: {
      int64_t found[kMaxFound] = {};
      RunRoutine(static_cast<Routine>(step.what), {addresses, sizes, found, &draws_});
      for (int64_t index = 0; index < results.size; ++index)
        registers_[results[index]] = found[index];
      break;
    }
    case Step::Kind::kArithmetic:
      return Calculate(static_cast<Arithmetic>(step.what), sizes, registers_[results[0]]) ||
             Failure("a size that depends on the data does not fit in 64 bits");
    case Step::Kind::kAllocate:
    case Step::Kind::kGrow: return Allocate(step.what, sizes[0], step.kind == Step::Kind::kGrow);
    case Step::Kind::kCopy: memcpy(addresses[0], addresses[1], sizes[0]); break;
    case Step::Kind::kRequire: return sizes[0] != 0 || FailWith(plan[step.message], sizes + 1);
    case Step::Kind::kJumpUnless:
      if (sizes[0] == 0) next = step.what;
      break;
  }
  return true;
}

void Executor::GatherArguments(const Step& step) {
  const Plan& plan = *model_.plan;
  void** address = address_arguments_.begin();
  for (const Address& argument : plan[step.addresses]) *address++ = Resolve(argument);
  int64_t* size = size_arguments_.begin();
  for (const Register argument : plan[step.registers]) *size++ = Value(argument);
}

bool Executor::Allocate(int64_t buffer, int64_t bytes, bool keep_contents) {
  Pages& pages = own_pages_[buffer];
  if (!(keep_contents ? pages.Grow(bytes) : pages.Reserve(bytes))) return OutOfMemory(bytes);
  buffers_[buffer] = pages.data();
  return true;
}

bool Executor::Owns(const void* address) const {
  return arena_.Contains(address) ||
         std::any_of(own_pages_.begin(), own_pages_.end(),
                     [&](const Pages& pages) { return pages.Contains(address); });
}

}  // namespace tunesmith::runtime
