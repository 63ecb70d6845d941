#include <unordered_map>

#include "compiler/expr/analysis.h"
#include "compiler/expr/expr.h"
#include "support/text.h"

namespace tunesmith {
namespace {

// In the order of Op. A name that starts with a space is an infix operator.
constexpr std::string_view kNames[] = {
    "",       "",    "",     "bitcast",   " + ",   " - ", " * ", " / ",        " % ",  "min",
    "max",    "fma", " < ",  " <= ",      " == ",  " & ", " | ", " ^ ",        " << ", " >> ",
    "select", "abs", "sqrt", "floor",     "round", "exp", "log", "tanh",       "erf",  "pow",
    "",       "",    "ramp", "broadcast", "lanes", "",    "dot", "matrix_dot",
};
static_assert(std::size(kNames) == static_cast<size_t>(Op::kMatrixDot) + 1);

std::string Format(const Expr& e, std::vector<std::string> args) {
  const std::string_view name = kNames[static_cast<int>(e.op())];
  switch (e.op()) {
    case Op::kConstant:
      if (!IsFloat(e.dtype())) return std::to_string(e->value.integer);
      return e.dtype() == DType::kF64 ? fmt::format("{}", e->value.real())
                                      : fmt::format("{}f", static_cast<float>(e->value.real()));
    case Op::kVariable: return e->name;
    case Op::kCast: return fmt::format("{}({})", ShortName(e.dtype()), args[0]);
    case Op::kRegroup: return fmt::format("{}({})", ToString(e.type()), args[0]);
    case Op::kRead: {
      const std::string fill = e->padded ? " or " + args.back() : "";
      if (e->padded) args.pop_back();
      return fmt::format("${}[{}{}]", SourceOf(e), Join(args, ", "), fill);
    }
    case Op::kLoad:
      return fmt::format("${}[{}{}]", SourceOf(e), args[0],
                         IsGuarded(e) ? fmt::format(" if {} else {}", args[1], args[2]) : "");
    case Op::kLanes: args.push_back(std::to_string(e->value.integer)); [[fallthrough]];
    case Op::kRamp:
    case Op::kBroadcast: args.push_back(std::to_string(e.lanes())); break;
    default: break;
  }
  if (name.starts_with(' ')) return "(" + Join(args, name) + ")";
  return fmt::format("{}({})", name, Join(args, ", "));
}

}  // namespace

std::string ToString(Type type) {
  const std::string_view name = ShortName(type.dtype);
  return type.lanes == 1 ? std::string(name) : fmt::format("{}x{}", name, type.lanes);
}

std::string ToString(const Expr& e) {
  std::unordered_map<const ExprNode*, int> uses;
  Visit(e, [&](const Expr& node) {
    for (const Expr& arg : node.args()) ++uses[arg.get()];
  });
  // A long part that is used twice gets a name, or the text could grow exponentially.
  std::unordered_map<const ExprNode*, std::string> texts;
  std::vector<std::string> shared;
  Visit(e, [&](const Expr& node) {
    std::vector<std::string> args;
    for (const Expr& arg : node.args()) args.push_back(texts[arg.get()]);
    std::string text = Format(node, std::move(args));
    if (uses[node.get()] > 1 && text.size() > 40) {
      shared.push_back(fmt::format("#{} = {}", shared.size(), text));
      text = fmt::format("#{}", shared.size() - 1);
    }
    texts[node.get()] = std::move(text);
  });
  return texts[e.get()] + (shared.empty() ? "" : " where " + Join(shared, ", "));
}

std::string ToString(const Exprs& list) {
  std::vector<std::string> parts;
  for (const Expr& e : list) parts.push_back(ToString(e));
  return "[" + Join(parts, ", ") + "]";
}

}  // namespace tunesmith
