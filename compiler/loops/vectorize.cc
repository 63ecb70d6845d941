#include "compiler/loops/vectorize.h"

#include <algorithm>

namespace tunesmith {
namespace {

std::optional<std::pair<Expr, Expr>> AsRamp(const Expr& e) {
  if (e.op() == Op::kRamp) return std::pair(e.arg(0), e.arg(1));
  if (e.op() == Op::kBroadcast) return std::pair(e.arg(0), Expr(0));
  return std::nullopt;
}

// Keeps an index that is linear in the lane as one ramp, which emitters turn into a plain access.
Expr JoinRamps(const Expr& e) {
  if (e.lanes() == 1 || e.dtype() != DType::kI64 || e.args().size() != 2) return e;
  const auto a = AsRamp(e.arg(0));
  const auto b = AsRamp(e.arg(1));
  if (!a || !b) return e;
  if (e.op() == Op::kAdd || e.op() == Op::kSub) {
    return Ramp(Elementwise(e.op(), {a->first, b->first}),
                Elementwise(e.op(), {a->second, b->second}), e.lanes());
  }
  if (e.op() == Op::kMul && (IsInteger(a->second, 0) || IsInteger(b->second, 0))) {
    return Ramp(a->first * b->first, a->second * b->first + a->first * b->second, e.lanes());
  }
  return e;
}

}  // namespace

std::vector<Piece> CutIntoVectors(const Expr& start, int64_t count, int lanes) {
  std::vector<Piece> pieces;
  for (int64_t done = 0; done < count; done += lanes) {
    pieces.push_back({start + done, static_cast<int>(std::min<int64_t>(lanes, count - done))});
  }
  return pieces;
}

Expr Vectorize(const Expr& e, const Expr& variable, const Piece& piece, const Bindings& point) {
  const Expr wide = Substitute(e, point + Bindings{{variable, Ramp(piece.start, 1, piece.lanes)}});
  return Broadcast(Rewrite(wide, JoinRamps), piece.lanes);
}

}  // namespace tunesmith
