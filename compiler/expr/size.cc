#include "compiler/expr/size.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "support/tensor.h"

namespace tunesmith {
namespace {

// Holds every int64 exactly, and cannot overflow on the way.
using Wide = long double;

int64_t Saturated(Wide number) {
  return static_cast<int64_t>(std::clamp<Wide>(number, INT64_MIN, INT64_MAX));
}

struct Range {
  Wide min;
  Wide max;

  Range operator+(const Range& other) const { return {min + other.min, max + other.max}; }
  Range operator*(const Range& other) const {
    const auto [least, most] =
        std::minmax({min * other.min, min * other.max, max * other.min, max * other.max});
    return {least, most};
  }
};

Range WideRangeOf(const Expr& e) {
  constexpr Range kAnything = {INT64_MIN, INT64_MAX};
  if (const std::optional<int64_t> known = AsInteger(e)) return {Wide(*known), Wide(*known)};
  if (e.dtype() == DType::kBool) return {0, 1};
  if (e.op() == Op::kVariable)
    return e->value.integer > 0 ? Range{0, Wide(e->value.integer - 1)} : kAnything;
  if (e.args().size() < 2) return kAnything;
  const Range a = WideRangeOf(e.args().rbegin()[1]);
  const Range b = WideRangeOf(e.args().back());
  switch (e.op()) {
    case Op::kAdd: return a + b;
    case Op::kSub: return a + b * Range{-1, -1};
    case Op::kMul: return a * b;
    case Op::kMin: return {std::min(a.min, b.min), std::min(a.max, b.max)};
    case Op::kMax: return {std::max(a.min, b.min), std::max(a.max, b.max)};
    case Op::kSelect: return {std::min(a.min, b.min), std::max(a.max, b.max)};
    case Op::kDiv:
      if (b.min > 0 && b.min == b.max)
        return {std::trunc(a.min / b.min), std::trunc(a.max / b.min)};
      [[fallthrough]];
    case Op::kRem: return a * Range{Wide(b.min < 0 ? -1 : 0), 1};
    default: return kAnything;
  }
}

// A sum of products of atoms, which are the expressions that are neither.
class Polynomial {
 public:
  explicit Polynomial(const Expr& e) {
    if (const std::optional<int64_t> known = AsInteger(e)) {
      Add({}, *known);
    } else if (e.op() == Op::kAdd || e.op() == Op::kSub) {
      *this = Polynomial(e.arg(0));
      for (const auto& [atoms, factor] : Polynomial(e.arg(1)).terms_)
        Add(atoms, e.op() == Op::kAdd ? factor : -factor);
    } else if (e.op() != Op::kMul || !Multiply(Polynomial(e.arg(0)), Polynomial(e.arg(1)))) {
      Add({{ToString(e), e}}, 1);
    }
  }

  Range Bounds() const {
    Range sum{0, 0};
    for (const auto& [atoms, factor] : terms_) {
      Range product{factor, factor};
      for (const Atom& atom : atoms) product = product * WideRangeOf(atom.value);
      sum = sum + product;
    }
    return sum;
  }

  // The most that it can be from zero. Sizes that may be as large as any are multiplied to count
  // elements, so the limit on one is taken to hold for their product.
  Wide Reach() const {
    Wide sum = 0;
    for (const auto& [atoms, factor] : terms_) {
      Wide product = std::abs(factor);
      Wide open = 1;
      for (const Atom& atom : atoms) {
        const auto [least, most] = WideRangeOf(atom.value);
        const Wide reach = std::max(-least, most);
        if (reach <= 2 * kMaxElements) {
          open = std::min<Wide>(open * reach, 2 * kMaxElements);
        } else {
          product *= reach;
        }
      }
      sum += product * open;
    }
    return sum;
  }

  // Nothing if a factor has outgrown 64 bits.
  std::optional<Expr> ToExpr() const {
    Expr sum = 0;
    for (const auto& [atoms, factor] : terms_) {
      if (Saturated(factor) != factor) return std::nullopt;
      Expr product = 1;
      for (const Atom& atom : atoms) product = product * atom.value;
      sum = sum + product * Saturated(factor);
    }
    return sum;
  }

  // Only where the divisor or the quotient is a single term.
  std::optional<Expr> DividedBy(const Polynomial& divisor) const {
    if (divisor.terms_.empty()) return std::nullopt;
    if (divisor.terms_.size() > 1) return MultipleOf(divisor);
    const auto& [common, by] = *divisor.terms_.begin();
    Polynomial quotient(0);
    for (const auto& [atoms, factor] : terms_) {
      if (std::fmod(factor, by) != 0 ||
          !std::includes(atoms.begin(), atoms.end(), common.begin(), common.end()))
        return std::nullopt;
      Atoms rest;
      std::set_difference(atoms.begin(), atoms.end(), common.begin(), common.end(),
                          std::back_inserter(rest));
      quotient.Add(rest, factor / by);
    }
    return quotient.ToExpr();
  }

  Wide constant() const { return terms_.contains({}) ? terms_.at({}) : 0; }

 private:
  struct Atom {
    std::string text;
    Expr value;

    std::strong_ordering operator<=>(const Atom& other) const { return text <=> other.text; }
  };
  using Atoms = std::vector<Atom>;  // In order.

  void Add(const Atoms& atoms, Wide factor) {
    if ((terms_[atoms] += factor) == 0) terms_.erase(atoms);
  }

  static Polynomial OfTerm(const Atoms& atoms, Wide factor) {
    Polynomial term(0);
    term.Add(atoms, factor);
    return term;
  }

  // Some term would have to be that multiple of the sum's first.
  std::optional<Expr> MultipleOf(const Polynomial& sum) const {
    const Polynomial first = std::apply(OfTerm, *sum.terms_.begin());
    for (const auto& [atoms, factor] : terms_) {
      std::optional<Expr> times = OfTerm(atoms, factor).DividedBy(first);
      Polynomial product(0);
      if (times && product.Multiply(Polynomial(*times), sum) &&
          std::is_eq(product.terms_ <=> terms_))
        return times;
    }
    return std::nullopt;
  }

  bool Multiply(const Polynomial& a, const Polynomial& b) {
    constexpr size_t kMaxTerms = 16;
    if (a.terms_.size() * b.terms_.size() > kMaxTerms) return false;
    for (const auto& [first, first_factor] : a.terms_) {
      for (const auto& [second, second_factor] : b.terms_) {
        Atoms atoms;
        std::merge(first.begin(), first.end(), second.begin(), second.end(),
                   std::back_inserter(atoms));
        Add(atoms, first_factor * second_factor);
      }
    }
    return true;
  }

  std::map<Atoms, Wide> terms_;
};

Range Excess(const Expr& a, const Expr& b) {
  // Built by hand, because the simplifier would let constants wrap.
  const Expr difference(std::make_shared<const ExprNode>(ExprNode{Op::kSub, {}, {a, b}}));
  return Polynomial(difference).Bounds();
}

// (4 * n + 6) / 4 is n + 1.
std::optional<Expr> WholePart(const Expr& a, const Expr& b) {
  if (std::optional<Expr> exact = ExactQuotient(a, b); exact && WideRangeOf(b).min > 0)
    return exact;
  const int64_t divisor = AsInteger(b).value_or(0);
  if (divisor <= 0 || WideRangeOf(a).min < 0) return std::nullopt;
  const int64_t remainder = Saturated(Polynomial(a).constant()) % divisor;
  return ExactQuotient(a - (remainder < 0 ? remainder + divisor : remainder), b);
}

// The arguments of `e` are canonical.
Expr Settle(const Expr& e) {
  if (e.op() == Op::kSelect && Same(e.arg(1), e.arg(2))) return e.arg(1);
  if (e.args().size() != 2 || e.arg(0).dtype() != DType::kI64) return e;
  const Expr& a = e.arg(0);
  const Expr& b = e.arg(1);
  if (e.op() == Op::kDiv) return WholePart(a, b).value_or(e);
  if (e.op() == Op::kRem) return ExactQuotient(a, b) ? 0 : e;
  if (e.op() <= Op::kMul) return Polynomial(e).ToExpr().value_or(e);
  const auto [least, most] = Excess(a, b);
  const auto settled = [&](bool yes, bool no) { return yes || no ? Bool(yes) : e; };
  switch (e.op()) {
    case Op::kMin: return most <= 0 ? a : (least >= 0 ? b : e);
    case Op::kMax: return least >= 0 ? a : (most <= 0 ? b : e);
    case Op::kLess: return settled(most < 0, least >= 0);
    case Op::kLessEqual: return settled(most <= 0, least > 0);
    case Op::kEqual: return settled(least == 0 && most == 0, least > 0 || most < 0);
    default: return e;
  }
}

// Whether `size`, computed in `dtype`, may lose high bits. The algebra here knows nothing of that.
bool MayWrap(const Expr& size, DType dtype) {
  const Polynomial polynomial(Canonical(size));
  if (dtype == DType::kI64) return polynomial.Reach() > -Wide(INT64_MIN);
  const auto [least, most] = polynomial.Bounds();
  return least < INT32_MIN || most > INT32_MAX;
}

// `e` with arguments that are sizes already.
std::optional<Expr> OnSizes(const Expr& e, const Exprs& args) {
  const bool truth = e.dtype() == DType::kBool;
  if (e.op() == Op::kAbs) return Max(args[0], -args[0]);
  if (e.op() == Op::kCast) {
    if (truth) return Not(Equal(args[0], 0));
    return args[0].dtype() == DType::kBool ? Select(args[0], 1, 0) : args[0];
  }
  const bool arithmetic = e.op() >= Op::kAdd && e.op() <= Op::kEqual && e.op() != Op::kFma;
  const bool logic = truth && e.op() >= Op::kAnd && e.op() <= Op::kXor;
  if (!arithmetic && !logic && e.op() != Op::kSelect) return std::nullopt;
  return Elementwise(e.op(), args);
}

// Counts an expression as a tree, and gives up when `room` runs out.
bool Fits(const Expr& e, int& room) {
  return --room >= 0 &&
         std::ranges::all_of(e.args(), [&](const Expr& arg) { return Fits(arg, room); });
}

int64_t Middling(const Expr& variable) {
  constexpr int64_t kGuess = 256;
  return std::min(kGuess, RangeOf(variable).max);
}

int64_t ValueFor(const Expr& size, int64_t (*value_of)(const Expr& variable)) {
  if (const std::optional<int64_t> known = AsInteger(size)) return *known;
  const auto guess = [&](const Expr& e) { return e.op() == Op::kVariable ? Expr(value_of(e)) : e; };
  return AsInteger(Rewrite(size, guess)).value();
}

}  // namespace

Expr SizeVariable(std::string name, int64_t most) {
  const int64_t end = std::clamp<int64_t>(most, 0, INT64_MAX - 1) + 1;
  return Expr(std::make_shared<const ExprNode>(
      ExprNode{.op = Op::kVariable, .value = {end}, .name = std::move(name)}));
}

Interval RangeOf(const Expr& size) {
  const Range range = WideRangeOf(size);
  return {Saturated(range.min), Saturated(range.max)};
}

Expr Canonical(const Expr& size) { return size.args().empty() ? size : Rewrite(size, Settle); }

bool SameSize(const Expr& a, const Expr& b) {
  return Same(a, b) || (!(AsInteger(a) && AsInteger(b)) && IsInteger(Canonical(a - b), 0));
}

std::optional<Expr> ExactQuotient(const Expr& a, const Expr& b) {
  return Polynomial(a).DividedBy(Polynomial(b));
}

bool IsOneWhenever(const Expr& size, const Expr& other) {
  if (other.op() == Op::kMin) {
    for (const int side : {0, 1}) {
      if (RangeOf(other.arg(side)).min > 1) return IsOneWhenever(size, other.arg(1 - side));
    }
  }
  return IsInteger(Canonical(Rewrite(size, [&](const Expr& e) { return Same(e, other) ? 1 : e; })),
                   1);
}

int64_t Nominal(const Expr& size) { return ValueFor(size, Middling); }

Expr Expecting(const Expr& variable, int64_t value) {
  ExprNode node = *variable.get();
  node.expected = static_cast<int32_t>(std::min<int64_t>(value, INT32_MAX));
  return Expr(std::make_shared<const ExprNode>(std::move(node)));
}

int64_t Typical(const Expr& size) {
  return ValueFor(size, [](const Expr& variable) {
    return variable->expected >= 0 ? variable->expected : Middling(variable);
  });
}

bool IsOpenEnded(const Expr& size) {
  constexpr int64_t kFarBound = 1 << 20;
  return std::ranges::any_of(FindAll(size, Op::kVariable), [](const Expr& variable) {
    return RangeOf(variable).max > kFarBound;
  });
}

bool IsSize(const Expr& index) {
  if (index.op() == Op::kVariable) return index->value.integer > 0;
  return index.op() == Op::kConstant ||
         (IsElementwise(index.op()) && std::ranges::all_of(index.args(), IsSize));
}

std::optional<Expr> AsSize(const Expr& e) {
  const bool truth = e.dtype() == DType::kBool;
  if (!truth && e.dtype() != DType::kI32 && e.dtype() != DType::kI64) return std::nullopt;
  if (e.op() == Op::kConstant) return truth ? e : Cast(DType::kI64, e);
  if (e.op() == Op::kVariable) return e;
  if (!IsElementwise(e.op())) return std::nullopt;
  Exprs args;
  for (const Expr& arg : e.args()) {
    const std::optional<Expr> size = AsSize(arg);
    if (!size) return std::nullopt;
    args.push_back(*size);
  }
  std::optional<Expr> size = OnSizes(e, args);
  return size && !truth && MayWrap(*size, e.dtype()) ? std::nullopt : size;
}

bool IsShort(const Expr& size, int times) {
  int room = 24 * times;
  return Fits(size, room);
}

bool NeverNegative(const Expr& index, const Axes& axes) { return StaysBelow(-index, 1, axes); }

bool StaysBelow(const Expr& index, const Expr& size, const Axes& axes) {
  Bindings corner;
  for (const Axis& axis : axes) {
    const std::optional<int64_t> stride = FixedStrideOf(index, axis.variable);
    if (!stride) return false;
    corner.emplace_back(axis.variable, *stride > 0 ? axis.extent - 1 : 0);
  }
  const Expr most = Substitute(index, corner);
  return IsSize(most) && IsInteger(Canonical(Less(most, size)), 1);
}

double PointsIn(const Axes& axes) {
  double points = 1;
  for (const Axis& axis : axes) {
    // A guess must not make an axis look empty.
    points *= static_cast<double>(
        AsInteger(axis.extent).value_or(std::max<int64_t>(Typical(axis.extent), 1)));
  }
  return points;
}

}  // namespace tunesmith
