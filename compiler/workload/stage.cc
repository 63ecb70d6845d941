#include "compiler/workload/stage.h"

#include <cmath>
#include <limits>

#include "support/text.h"

namespace tunesmith {
namespace {

Expr Extreme(DType dtype, bool highest) {
  if (IsFloat(dtype)) return Cast(dtype, highest ? HUGE_VAL : -HUGE_VAL);
  if (dtype == DType::kBool) return Bool(highest);
  return WithStorageType(dtype, [&]<typename T>(T) {
    const T value = highest ? std::numeric_limits<T>::max() : std::numeric_limits<T>::min();
    return Constant(dtype, Scalar{static_cast<int64_t>(value)});
  });
}

std::string ToString(const Axes& axes) {
  std::vector<std::string> parts;
  for (const Axis& axis : axes)
    parts.push_back(axis.variable->name + " < " + ToString(axis.extent));
  return Join(parts, ", ");
}

}  // namespace

Expr Identity(Reducer reducer, Type type) {
  if (reducer == Reducer::kSum) return Constant(type, 0);
  if (reducer == Reducer::kProduct) return Constant(type, 1);
  return Broadcast(Extreme(type.dtype, reducer == Reducer::kMin), type.lanes);
}

Expr Combine(Reducer reducer, const Expr& total, const Expr& term) {
  if (reducer == Reducer::kSum) {
    return term.op() == Op::kMul ? Fma(term.arg(0), term.arg(1), total) : total + term;
  }
  if (reducer == Reducer::kProduct) return total * term;
  const Expr extreme = reducer == Reducer::kMax ? Max(total, term) : Min(total, term);
  return IsFloat(term.dtype()) ? Select(IsNan(term), term, extreme) : extreme;
}

Stage Map(const Shape& shape, const std::function<Expr(const Exprs&)>& value) {
  Stage stage{.spatial = AxesOver(shape, "i")};
  stage.at = VariablesOf(stage.spatial);
  stage.value = value(stage.at);
  return stage;
}

Stage Reduce(const Shape& shape, Reducer reducer, const Shape& window,
             const std::function<Expr(const Exprs&, const Exprs&)>& term,
             const std::function<Expr(const Exprs&, const Expr&)>& finish) {
  Stage stage{
      .spatial = AxesOver(shape, "i"), .reducer = reducer, .reduced = AxesOver(window, "r")};
  stage.at = VariablesOf(stage.spatial);
  stage.term = term(stage.at, VariablesOf(stage.reduced));
  stage.total = Variable("total", stage.term.type());
  stage.value = finish ? finish(stage.at, stage.total) : stage.total;
  return stage;
}

Stage RewriteReads(Stage stage, const std::function<Expr(const Expr&)>& change) {
  for (Expr* e : {&stage.term, &stage.value}) {
    if (!e->defined()) continue;
    *e =
        Rewrite(*e, [&](const Expr& node) { return node.op() == Op::kRead ? change(node) : node; });
  }
  return stage;
}

Exprs ReadsOf(const Stage& stage) {
  Exprs reads = stage.term.defined() ? FindAll(stage.term, Op::kRead) : Exprs();
  for (const Expr& read : FindAll(stage.value, Op::kRead)) reads.push_back(read);
  return reads;
}

Stage Substituted(Stage stage, const Bindings& bindings) {
  stage.at = Substitute(stage.at, bindings);
  stage.value = Substitute(stage.value, bindings);
  if (stage.term.defined()) stage.term = Substitute(stage.term, bindings);
  return stage;
}

Stage Renumbered(Stage stage, const std::vector<int>& numbers) {
  stage.operand = numbers[stage.operand];
  return RewriteReads(std::move(stage), [&](const Expr& read) {
    return Read(numbers[SourceOf(read)], read.dtype(), IndicesOf(read),
                read->padded ? read.args().back() : Expr());
  });
}

bool RoundsSums(const Stage& stage) {
  return (stage.reducer == Reducer::kSum || stage.reducer == Reducer::kProduct) &&
         IsFloat(stage.term.dtype());
}

std::string ToString(const Stage& stage) {
  constexpr std::string_view kReducers[] = {"", "sum", "product", "max", "min"};
  std::string text = fmt::format("for {}:\n", ToString(stage.spatial));
  if (stage.reducer != Reducer::kNone) {
    text += fmt::format("  total = {} over {} of {}\n", kReducers[static_cast<int>(stage.reducer)],
                        ToString(stage.reduced), ToString(stage.term));
  }
  return text +
         fmt::format("  ${}{} = {}\n", stage.operand, ToString(stage.at), ToString(stage.value));
}

}  // namespace tunesmith
