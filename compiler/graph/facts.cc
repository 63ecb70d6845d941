#include "compiler/graph/facts.h"

#include "compiler/workload/evaluate.h"

namespace tunesmith {

const ImportFacts& FactsOf(const ValueRef& value) {
  static const ImportFacts kNone;
  return value->facts ? *value->facts : kNone;
}

ImportFacts& Note(const ValueRef& value) {
  if (!value->facts) value->facts = std::make_shared<ImportFacts>();
  return *value->facts;
}

Expr KnownElement(const ValueRef& value, int64_t position) {
  if (value->constant) return ElementOf(*value->constant, position);
  const Exprs& elements = FactsOf(value).elements;
  return elements.empty() ? Expr() : elements[position];
}

const ValueRef& AsStored(const ValueRef& value) {
  return FactsOf(value).narrow ? FactsOf(value).narrow : value;
}

void ForgetFacts(Graph& graph) {
  for (const std::vector<Port>* ports : {&graph.inputs, &graph.outputs}) {
    for (const Port& port : *ports) port.value->facts.reset();
  }
  for (const Node& node : graph.nodes) {
    for (const Values* values : {&node.inputs, &node.outputs}) {
      for (const ValueRef& value : *values) value->facts.reset();
    }
  }
}

}  // namespace tunesmith
