#include "runtime/executor.h"

#include <algorithm>
#include <cinttypes>
#include <cstring>

#include "runtime/hardware.h"
#include "runtime/last_error.h"
#include "runtime/routines.h"

namespace tunesmith::runtime {
namespace {

bool Calculate(Arithmetic operation, int64_t a, int64_t b, int64_t& result) {
  switch (operation) {
    case Arithmetic::kAdd: return !__builtin_add_overflow(a, b, &result);
    case Arithmetic::kSubtract: return !__builtin_sub_overflow(a, b, &result);
    case Arithmetic::kMultiply: return !__builtin_mul_overflow(a, b, &result);
    case Arithmetic::kDivide: result = b == 0 ? 0 : a / b; break;
    case Arithmetic::kMinimum: result = std::min(a, b); break;
    case Arithmetic::kMaximum: result = std::max(a, b); break;
  }
  return true;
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
  if (!Allocate(buffer, bytes)) return false;
  memmove(buffers_[buffer], data, bytes);
  return true;
}

bool Executor::Run(double* step_seconds) {
  const Plan& plan = *model_.plan;
  for (const Step& step : plan[plan.steps]) {
    const int64_t start = step_seconds != nullptr ? MonotonicNanoseconds() : 0;
    if (!RunStep(step)) return false;
    if (step_seconds != nullptr) {
      *step_seconds++ = static_cast<double>(MonotonicNanoseconds() - start) * 1e-9;
    }
  }
  return true;
}

bool Executor::RunStep(const Step& step) {
  const auto registers = (*model_.plan)[step.registers];
  GatherArguments(step);
  void* const* addresses = address_arguments_.begin();
  const int64_t* sizes = size_arguments_.begin();
  switch (step.kind) {
    case Step::Kind::kKernel: {
      const KernelCall call = pool_.Call(addresses, sizes, addresses[step.addresses.size - 1]);
      reinterpret_cast<KernelFunction>(const_cast<char*>(model_.code) + step.what)(&call);
      return true;
    }
    case Step::Kind::kRoutine:
      registers_[registers[registers.size - 1]] =
          RunRoutine(static_cast<Routine>(step.what), addresses, sizes);
      return true;
    case Step::Kind::kArithmetic:
      return Calculate(static_cast<Arithmetic>(step.what), sizes[1], sizes[2],
                       registers_[registers[0]]) ||
             Failure("a size that depends on the data does not fit in 64 bits");
    case Step::Kind::kAllocate: return Allocate(step.what, sizes[0]);
  }
  return Failure("the plan is damaged");
}

void Executor::GatherArguments(const Step& step) {
  const Plan& plan = *model_.plan;
  void** address = address_arguments_.begin();
  for (const Address& argument : plan[step.addresses]) *address++ = Resolve(argument);
  int64_t* size = size_arguments_.begin();
  for (const Register argument : plan[step.registers]) *size++ = Value(argument);
}

bool Executor::Allocate(int64_t buffer, int64_t bytes) {
  if (!own_pages_[buffer].Reserve(bytes)) return OutOfMemory(bytes);
  buffers_[buffer] = own_pages_[buffer].data();
  return true;
}

bool Executor::Owns(const void* address) const {
  return arena_.Contains(address) ||
         std::any_of(own_pages_.begin(), own_pages_.end(),
                     [&](const Pages& pages) { return pages.Contains(address); });
}

}  // namespace tunesmith::runtime
