#include "compiler/ops/routine.h"

#include <algorithm>

#include "compiler/ops/basic.h"

namespace tunesmith::ops {
namespace {

bool IsKnown(const RoutineUse& use) {
  return use.routine != runtime::Routine::kNoise && AsDims(use.sizes) &&
         std::ranges::all_of(use.inputs,
                             [](const ValueRef& v) { return v->constant.has_value(); }) &&
         std::ranges::all_of(use.outputs,
                             [](const ValueRef& v) { return AsDims(v->shape).has_value(); });
}

void RunNow(GraphBuilder& graph, RoutineUse& use) {
  std::vector<void*> buffers;
  for (ValueRef& output : use.outputs) {
    graph.NoteFolding(*AsInteger(Product(output->shape)) * SizeOf(output->dtype));
    output = NewConstant(Tensor(output->dtype, *AsDims(output->shape)));
    buffers.push_back(output->constant->data());
  }
  for (const ValueRef& input : use.inputs) buffers.push_back(input->constant->data());
  int64_t found[runtime::kMaxFound] = {};
  runtime::RunRoutine(use.routine, {buffers.data(), AsDims(use.sizes)->data(), found});
  std::copy_n(found, use.found.size(), use.found.begin());
}

}  // namespace

RoutineUse CallRoutine(GraphBuilder& graph, RoutineUse use) {
  if (IsKnown(use)) {
    RunNow(graph, use);
    return use;
  }
  graph.Append({.kind = kind::Routine{use.routine},
                .operations = {OperationOn(use.inputs.size(), use.name)},
                .inputs = use.inputs,
                .outputs = use.outputs,
                .sizes = use.sizes,
                .found = use.found});
  return use;
}

ValueRef ForRoutine(GraphBuilder& graph, const ValueRef& x) {
  return IsFloat(x->dtype) || x->dtype == DType::kU64 ? Widen(graph, x)
                                                      : Convert(graph, x, DType::kI64);
}

Expr ElementCode(const ValueRef& x) {
  using enum runtime::Element;
  if (IsFloat(x->dtype)) return static_cast<int64_t>(x->dtype == DType::kF64 ? kF64 : kF32);
  return static_cast<int64_t>(x->dtype == DType::kU64 ? kU64 : kI64);
}

}  // namespace tunesmith::ops
