#include "compiler/expr/analysis.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

namespace tunesmith {
namespace {

void VisitOnce(const Expr& e, const std::function<void(const Expr&)>& visit,
               std::unordered_set<const ExprNode*>& seen) {
  if (!seen.insert(e.get()).second) return;
  for (const Expr& arg : e.args()) VisitOnce(arg, visit, seen);
  visit(e);
}

using Rewritten = std::unordered_map<const ExprNode*, Expr>;

Expr RewriteOnce(const Expr& e, const std::function<Expr(const Expr&)>& change, Rewritten& done) {
  if (const auto found = done.find(e.get()); found != done.end()) return found->second;
  Exprs args;
  args.reserve(e.args().size());
  bool changed = false;
  for (const Expr& arg : e.args()) {
    args.push_back(RewriteOnce(arg, change, done));
    changed |= args.back().get() != arg.get();
  }
  const Expr rebuilt = changed ? WithArgs(e, std::move(args)) : e;
  // It has been simplified to a read within it, which must not be renumbered a second time.
  const bool is_changed = rebuilt.op() == Op::kRead && e.op() != Op::kRead;
  return done[e.get()] = is_changed ? rebuilt : change(rebuilt);
}

}  // namespace

void Visit(const Expr& e, const std::function<void(const Expr&)>& visit) {
  std::unordered_set<const ExprNode*> seen;
  VisitOnce(e, visit, seen);
}

Exprs FindAll(const Expr& e, Op op) {
  Exprs found;
  Visit(e, [&](const Expr& node) {
    if (node.op() == op) found.push_back(node);
  });
  return found;
}

Expr Rewrite(const Expr& e, const std::function<Expr(const Expr&)>& change) {
  Rewritten done;
  return RewriteOnce(e, change, done);
}

Bindings Bind(const Exprs& variables, const Exprs& values) {
  Check(variables.size() == values.size(), "variables and values differ in number");
  Bindings bindings;
  for (size_t i = 0; i < variables.size(); ++i) bindings.emplace_back(variables[i], values[i]);
  return bindings;
}

Bindings operator+(Bindings a, const Bindings& b) {
  a.insert(a.end(), b.begin(), b.end());
  return a;
}

Expr Substitute(const Expr& e, const Bindings& bindings) {
  Rewritten done;
  for (const auto& [variable, value] : bindings) done[variable.get()] = value;
  return RewriteOnce(e, std::identity(), done);
}

Exprs Substitute(const Exprs& list, const Bindings& bindings) {
  Exprs results;
  for (const Expr& e : list) results.push_back(Substitute(e, bindings));
  return results;
}

bool DependsOn(const Expr& e, const Expr& variable) {
  bool found = false;
  Visit(e, [&](const Expr& node) { found |= node.get() == variable.get(); });
  return found;
}

std::optional<Expr> StrideOf(const Expr& e, const Expr& variable) {
  if (e.get() == variable.get()) return Expr(1);
  const bool linear = e.op() == Op::kAdd || e.op() == Op::kSub || e.op() == Op::kMul;
  if (!linear || e.dtype() != DType::kI64) {
    return DependsOn(e, variable) ? std::nullopt : std::optional(Expr(0));
  }
  const std::optional<Expr> a = StrideOf(e.arg(0), variable);
  const std::optional<Expr> b = a ? StrideOf(e.arg(1), variable) : std::nullopt;
  if (!a || !b) return std::nullopt;
  if (e.op() != Op::kMul) return Elementwise(e.op(), {*a, *b});
  if (IsInteger(*b, 0)) return *a * e.arg(1);
  if (IsInteger(*a, 0)) return e.arg(0) * *b;
  return std::nullopt;
}

std::optional<int64_t> FixedStrideOf(const Expr& e, const Expr& variable) {
  const std::optional<Expr> stride = StrideOf(e, variable);
  return stride ? AsInteger(*stride) : std::nullopt;
}

Axes operator+(Axes a, const Axes& b) {
  a.insert(a.end(), b.begin(), b.end());
  return a;
}

Axes AxesOver(const Exprs& extents, std::string_view prefix) {
  Axes axes;
  for (const Expr& extent : extents) {
    axes.push_back({Variable(fmt::format("{}{}", prefix, axes.size())), extent});
  }
  return axes;
}

Exprs VariablesOf(const Axes& axes) {
  Exprs variables;
  for (const Axis& axis : axes) variables.push_back(axis.variable);
  return variables;
}

Exprs ExtentsOf(const Axes& axes) {
  Exprs extents;
  for (const Axis& axis : axes) extents.push_back(axis.extent);
  return extents;
}

bool DependsOnAny(const Expr& e, const Axes& axes) {
  return std::ranges::any_of(axes, [&](const Axis& axis) { return DependsOn(e, axis.variable); });
}

Expr Product(const Exprs& factors) {
  Expr product = 1;
  for (const Expr& factor : factors) product = product * factor;
  return product;
}

Expr Ravel(const Exprs& indices, const Exprs& extents) {
  Expr position = 0;
  for (size_t i = 0; i < indices.size(); ++i) position = position * extents[i] + indices[i];
  return position;
}

Exprs Unravel(const Expr& position, const Exprs& extents) {
  Exprs indices(extents.size());
  Expr rest = position;
  for (size_t i = extents.size(); i-- > 0;) {
    indices[i] = i == 0 ? rest : rest % extents[i];
    rest = rest / extents[i];
  }
  return indices;
}

std::optional<Interval> BoundsOf(const Expr& e, const Axes& axes) {
  const std::optional<int64_t> origin =
      AsInteger(Substitute(e, Bind(VariablesOf(axes), Exprs(axes.size(), 0))));
  if (!origin) return std::nullopt;
  Interval bounds{*origin, *origin};
  for (const Axis& axis : axes) {
    const std::optional<int64_t> stride = FixedStrideOf(e, axis.variable);
    if (stride == 0) continue;
    const std::optional<int64_t> extent = AsInteger(axis.extent);
    if (!stride || !extent) return std::nullopt;
    (*stride > 0 ? bounds.max : bounds.min) += *stride * (*extent - 1);
  }
  return bounds;
}

Exprs Conjuncts(const Expr& condition) {
  if (condition.op() != Op::kAnd) return {condition};
  Exprs parts = Conjuncts(condition.arg(0));
  for (const Expr& part : Conjuncts(condition.arg(1))) parts.push_back(part);
  return parts;
}

}  // namespace tunesmith
