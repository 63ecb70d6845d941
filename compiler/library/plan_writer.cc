#include "compiler/library/plan_writer.h"

#include <algorithm>
#include <cstring>
#include <type_traits>

#include "support/arithmetic.h"

namespace tunesmith {
namespace {

using runtime::Arithmetic;
using runtime::Register;
using runtime::Step;

Arithmetic ArithmeticFor(Op op) {
  switch (op) {
    case Op::kAdd: return Arithmetic::kAdd;
    case Op::kSub: return Arithmetic::kSubtract;
    case Op::kMul: return Arithmetic::kMultiply;
    case Op::kDiv: return Arithmetic::kDivide;
    case Op::kMin: return Arithmetic::kMinimum;
    case Op::kMax: return Arithmetic::kMaximum;
    default: Bug("a size uses an operation that plans lack");
  }
}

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
    const auto operation = static_cast<int64_t>(ArithmeticFor(size.op()));
    AddStep(Step::Kind::kArithmetic, operation, {},
            {result, RegisterFor(size.arg(0)), RegisterFor(size.arg(1))});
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

void PlanWriter::AddStep(Step::Kind kind, int64_t what,
                         const std::vector<runtime::Address>& addresses,
                         const std::vector<Register>& registers, const std::string& label) {
  steps_.push_back({kind, what, Append(addresses), Append(registers)});
  labels_ += label + '\n';
}

runtime::Port PlanWriter::MakePort(const std::string& name, DType dtype, const Exprs& shape,
                                   runtime::Address address) {
  return {Append(name), DlpackCode(dtype), int64_t{8} * SizeOf(dtype), Append(RegistersFor(shape)),
          address};
}

std::string PlanWriter::Finish(runtime::Plan plan, const std::string& signature,
                               const std::vector<runtime::Port>& inputs,
                               const std::vector<runtime::Port>& outputs) && {
  for (const Step& step : steps_)
    plan.max_arguments = std::max({plan.max_arguments, step.addresses.size, step.registers.size});
  plan.signature = Append(signature);
  plan.step_labels = Append(labels_);
  plan.registers = Append(registers_);
  plan.buffers = Append(buffers_);
  plan.steps = Append(steps_);
  plan.inputs = Append(inputs);
  plan.outputs = Append(outputs);
  std::memcpy(bytes_.data(), &plan, sizeof(plan));
  return std::move(bytes_);
}

}  // namespace tunesmith
