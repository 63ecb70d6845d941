#include "compiler/expr/index_facts.h"

#include <algorithm>
#include <bit>

#include "compiler/expr/size.h"

namespace tunesmith {
namespace {

constexpr int64_t kLargestDivisor = 1 << 20;

__extension__ using Wide = __int128;

// Wrapping around keeps the low bits, and so the divisor.
IndexFacts Spanning(std::initializer_list<Wide> ends, int64_t divisor) {
  const auto [least, most] = std::minmax(ends);
  IndexFacts facts{.divisor = std::min(divisor, kLargestDivisor)};
  if (least >= INT64_MIN && most <= INT64_MAX)
    facts.range = {static_cast<int64_t>(least), static_cast<int64_t>(most)};
  return facts;
}

// Unlike RangeOf, which takes sizes for exact numbers, this follows the machine's arithmetic: a
// result that may overflow can be anything.
IndexFacts Combined(Op op, const IndexFacts& a, const IndexFacts& b) {
  const Wide a0 = a.range.min;
  const Wide a1 = a.range.max;
  const Wide b0 = b.range.min;
  const Wide b1 = b.range.max;
  const int64_t common = std::min(a.divisor, b.divisor);
  switch (op) {
    case Op::kAdd: return Spanning({a0 + b0, a1 + b1}, common);
    case Op::kSub: return Spanning({a0 - b1, a1 - b0}, common);
    case Op::kMul: return Spanning({a0 * b0, a0 * b1, a1 * b0, a1 * b1}, a.divisor * b.divisor);
    case Op::kMin: return Spanning({std::min(a0, b0), std::min(a1, b1)}, common);
    case Op::kMax: return Spanning({std::max(a0, b0), std::max(a1, b1)}, common);
    case Op::kSelect: return Spanning({a0, a1, b0, b1}, common);
    case Op::kXor:
      if (a0 < 0 || b0 < 0) return {};
      return Spanning({0, (Wide{1} << std::bit_width(static_cast<uint64_t>(a1 | b1))) - 1}, common);
    case Op::kDiv:
      if (b0 > 0) return Spanning({a0 / b0, a0 / b1, a1 / b0, a1 / b1}, 1);
      return b0 == 0 ? Spanning({0, a0, a1}, 1) : IndexFacts();
    case Op::kRem: {
      const Wide most = std::max<Wide>(std::max(b1, -b0) - 1, 0);
      return Spanning({std::clamp<Wide>(a0, -most, 0), std::clamp<Wide>(a1, 0, most)}, common);
    }
    default: return {};
  }
}

}  // namespace

void IndexAnalysis::Assume(const Expr& variable, const IndexFacts& facts) {
  known_[variable.get()] = {variable, facts};
}

IndexFacts IndexAnalysis::Of(const Expr& e) {
  if (e.type() != Type{DType::kI64}) return {};
  if (const auto found = known_.find(e.get()); found != known_.end()) return found->second.second;
  const IndexFacts facts = Derive(e);
  Assume(e, facts);
  return facts;
}

IndexFacts IndexAnalysis::Derive(const Expr& e) {
  if (const std::optional<int64_t> value = AsInteger(e)) {
    const auto bits = static_cast<uint64_t>(*value | kLargestDivisor);
    return {{*value, *value}, int64_t{1} << std::countr_zero(bits)};
  }
  if (e.op() == Op::kVariable) return {RangeOf(e)};
  if (!IsElementwise(e.op()) || e.args().size() < 2) return {};
  return Combined(e.op(), Of(e.args().rbegin()[1]), Of(e.args().back()));
}

}  // namespace tunesmith
