#include "runtime/executor.h"

#include <algorithm>
#include <utility>

#include "runtime/last_error.h"
#include "runtime/routines.h"

namespace tunesmith::runtime {
namespace {

// A kRequire that has an address tests the report there, of `what` words.
bool TakesReport(const Step& step) {
  return step.kind == Step::Kind::kRequire && step.addresses.size > 0;
}

// The first of the steps at the end that only calculate, if a failure can show after they have run.
int64_t TailOf(View<Step> steps) {
  int64_t tail = steps.size;
  if (std::ranges::none_of(steps, TakesReport)) return tail;
  while (steps[tail - 1].kind == Step::Kind::kArithmetic) --tail;
  return tail;
}

}  // namespace

bool Executor::Start(const Plan& plan, Device& device) {
  plan_ = &plan;
  device_ = &device;
  tail_ = TailOf(plan[plan.steps]);
  if (!registers_.Allocate(plan.registers.size) || !before_tail_.Allocate(plan.registers.size) ||
      !buffers_.Allocate(plan.buffers.size) || !address_arguments_.Allocate(plan.max_arguments) ||
      !size_arguments_.Allocate(plan.max_arguments)) {
    return Failure("out of memory");
  }
  Reset();
  for (int64_t index = 0; index < plan.buffers.size; ++index) {
    const Buffer& buffer = plan[plan.buffers][index];
    if (buffer.kind == Buffer::Kind::kArena) buffers_[index] = device.arena() + buffer.offset;
    if (buffer.kind == Buffer::Kind::kWeights) {
      buffers_[index] = const_cast<char*>(device.weights()) + buffer.offset;
    }
  }
  return true;
}

void Executor::Reset() {
  std::copy_n((*plan_)[plan_->registers].begin(), plan_->registers.size, registers_.begin());
}

bool Executor::Bind(int64_t buffer, const DLTensor& tensor, int64_t bytes) {
  buffers_[buffer] = static_cast<char*>(tensor.data) + tensor.byte_offset;
  return device_->Import(buffer, tensor.device, bytes, buffers_[buffer]);
}

bool Executor::Run(double* step_seconds) {
  const auto steps = (*plan_)[plan_->steps];
  if (step_seconds != nullptr) std::fill_n(step_seconds, steps.size, 0.0);
  for (int64_t next = 0; next < steps.size;) {
    const int64_t index = next++;
    if (index >= tail_ && !std::exchange(has_run_tail_, true))
      std::ranges::copy(registers_, before_tail_.begin());
    if (step_seconds == nullptr) {
      if (!RunStep(steps[index], next)) return false;
      continue;
    }
    double seconds = 0;
    if (!device_->StartClock() || !RunStep(steps[index], next) || !device_->StopClock(seconds))
      return false;
    step_seconds[index] += seconds;
  }
  return true;
}

void Executor::EndRun(bool succeeded) {
  if (std::exchange(has_run_tail_, false) && !succeeded)
    std::ranges::copy(before_tail_, registers_.begin());
}

bool Executor::RunStep(const Step& step, int64_t& next) {
  const Plan& plan = *plan_;
  GatherArguments(step);
  void* const* addresses = address_arguments_.begin();
  const int64_t* sizes = size_arguments_.begin();
  switch (step.kind) {
    case Step::Kind::kKernel:
      return device_->Call(step.what, {addresses, step.addresses.size, sizes});
    case Step::Kind::kRoutine: return RunRoutine(step);
    case Step::Kind::kArithmetic:
      return Calculate(static_cast<Arithmetic>(step.what), sizes,
                       registers_[plan[step.results][0]]) ||
             Failure("a size that depends on the data does not fit in 64 bits");
    case Step::Kind::kAllocate:
    case Step::Kind::kGrow:
      return device_->Allocate(step.what, sizes[0], step.kind == Step::Kind::kGrow,
                               buffers_[step.what]);
    case Step::Kind::kCopy: return device_->Copy(addresses[0], addresses[1], sizes[0]);
    case Step::Kind::kRequire: return Require(step);
    case Step::Kind::kJumpUnless:
      if (sizes[0] == 0) next = step.what;
      break;
  }
  return true;
}

bool Executor::RunRoutine(const Step& step) {
  const int64_t* sizes = size_arguments_.begin();
  const int64_t count = step.addresses.size;
  int64_t found[kMaxFound] = {};
  if (!device_->Call(static_cast<Routine>(step.what),
                     {address_arguments_.begin(), sizes, found, &draws_},
                     {sizes + step.registers.size - count, count, step.outputs}))
    return false;
  const int64_t* value = found;
  for (const Register result : (*plan_)[step.results]) registers_[result] = *value++;
  return true;
}

bool Executor::Require(const Step& step) {
  const int64_t* sizes = size_arguments_.begin();
  const char* message = (*plan_)[step.message].data;
  if (!TakesReport(step)) return sizes[0] != 0 || FailWith(message, sizes + 1);
  Requirement requirement{message, step.what, {}};
  std::copy(sizes + 1, sizes + step.registers.size, requirement.numbers);
  return device_->Require(requirement, address_arguments_[0]);
}

void Executor::GatherArguments(const Step& step) {
  void** address = address_arguments_.begin();
  for (const Address& argument : (*plan_)[step.addresses]) *address++ = Resolve(argument);
  int64_t* size = size_arguments_.begin();
  for (const Register argument : (*plan_)[step.registers]) *size++ = Value(argument);
}

}  // namespace tunesmith::runtime
