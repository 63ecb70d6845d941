#include "compiler/library/plan_writer.h"

#include <algorithm>
#include <cstring>
#include <type_traits>
#include <utility>

#include "compiler/expr/host_arithmetic.h"
#include "support/arithmetic.h"

namespace tunesmith {
namespace {

using runtime::Arithmetic;
using runtime::Register;
using runtime::Step;

}  // namespace

template <typename T>
runtime::List<T> PlanWriter::Append(const std::vector<T>& items) {
  static_assert(std::has_unique_object_representations_v<T>, "padding would differ between builds");
  bytes_.resize(RoundUp(std::ssize(bytes_), alignof(T)));
  const runtime::List<T> list{std::ssize(bytes_), std::ssize(items)};
  if (!items.empty())
    bytes_.append(reinterpret_cast<const char*>(items.data()), items.size() * sizeof(T));
  return list;
}

runtime::List<char> PlanWriter::Append(const std::string& text) {
  return Append(std::vector<char>(text.c_str(), text.c_str() + text.size() + 1));
}

// The variables of run-time sizes have names of their own, so equal text means an equal value.
Register PlanWriter::RegisterFor(const Expr& size) {
  const auto [entry, is_new] = register_of_text_.emplace(ToString(size), registers_.size());
  const Register result = entry->second;
  if (!is_new) return result;
  registers_.push_back(AsInteger(size).value_or(0));
  if (!size.args().empty()) {
    computed_.push_back(entry->first);
    AddStep({Step::Kind::kArithmetic,
             static_cast<int64_t>(HostArithmeticFor(size.op())),
             {},
             size.args(),
             {size}});
  }
  return result;
}

std::vector<Register> PlanWriter::RegistersFor(const Exprs& sizes) {
  std::vector<Register> registers;
  for (const Expr& size : sizes) registers.push_back(RegisterFor(size));
  return registers;
}

int64_t PlanWriter::AddBuffer(runtime::Buffer buffer) {
  buffers_.push_back(buffer);
  return std::ssize(buffers_) - 1;
}

void PlanWriter::AddStep(const NewStep& step) {
  const std::vector<Register> registers = RegistersFor(step.sizes);
  const std::vector<Register> results = RegistersFor(step.results);
  steps_.push_back({step.kind, step.what, step.outputs, Append(step.addresses), Append(registers),
                    Append(results), Append(step.message)});
  labels_ += step.label + '\n';
}

void PlanWriter::Assign(const Bindings& values) {
  const auto move = [&](const Expr& from, const Expr& to) {
    AddStep({Step::Kind::kArithmetic, static_cast<int64_t>(Arithmetic::kAdd), {}, {from, 0}, {to}});
  };
  Bindings held = values;
  for (auto& [variable, value] : held) {
    RegisterFor(value);
    if (value.op() != Op::kVariable || values.size() == 1) continue;
    const Expr copy = Variable(fmt::format("held{}", steps_.size()));
    move(std::exchange(value, copy), copy);
  }
  for (const auto& [variable, value] : held) move(value, variable);
}

void PlanWriter::If(const Expr& condition, const Steps& then, const Steps& otherwise) {
  const size_t to_otherwise = JumpUnless(condition);
  Conditionally(then);
  const size_t to_end = JumpUnless(Bool(false));
  steps_[to_otherwise].what = std::ssize(steps_);
  Conditionally(otherwise);
  steps_[to_end].what = std::ssize(steps_);
}

void PlanWriter::While(const Expr& condition, const Steps& body) {
  Conditionally([&] {
    const int64_t top = std::ssize(steps_);
    const size_t to_end = JumpUnless(condition);
    body();
    const size_t to_top = JumpUnless(Bool(false));
    steps_[to_top].what = top;
    steps_[to_end].what = std::ssize(steps_);
  });
}

size_t PlanWriter::JumpUnless(const Expr& condition) {
  AddStep({.kind = Step::Kind::kJumpUnless, .sizes = {condition}});
  return steps_.size() - 1;
}

void PlanWriter::Conditionally(const Steps& steps) {
  const size_t earlier = computed_.size();
  steps();
  for (; computed_.size() > earlier; computed_.pop_back())
    register_of_text_.erase(computed_.back());
}

runtime::Port PlanWriter::MakePort(const std::string& name, DType dtype, const Exprs& shape,
                                   runtime::Address address) {
  return {
      Append(name), DlpackCode(dtype), int64_t{8} * SizeOf(dtype), Append(RegistersFor(shape)), 0,
      address};
}

std::string PlanWriter::Finish(runtime::Plan plan, const std::string& signature,
                               const std::vector<int64_t>& kernels,
                               const std::vector<runtime::Port>& inputs,
                               const std::vector<runtime::Port>& outputs) && {
  for (const Step& step : steps_)
    plan.max_arguments = std::max({plan.max_arguments, step.addresses.size, step.registers.size});
  plan.signature = Append(signature);
  plan.step_labels = Append(labels_);
  plan.registers = Append(registers_);
  plan.kernels = Append(kernels);
  plan.buffers = Append(buffers_);
  plan.steps = Append(steps_);
  plan.inputs = Append(inputs);
  plan.outputs = Append(outputs);
  std::memcpy(bytes_.data(), &plan, sizeof(plan));
  return std::move(bytes_);
}

}  // namespace tunesmith
