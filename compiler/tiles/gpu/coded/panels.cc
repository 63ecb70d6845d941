#include "compiler/tiles/gpu/coded/panels.h"

#include <cmath>

#include "compiler/tiles/gpu/threads.h"
#include "support/arithmetic.h"

namespace tunesmith {

using enum DType;

CodedPanels::CodedPanels(ProgramBuilder& program, const CodedProduct& form)
    : panel_{Variable("panel"), Count(form)},
      chunk_{Variable("chunk"), Chunks(form)},
      block_(form.block),
      within_{Variable("within"), kWidth},
      byte_{Variable("byte"), kWidestAccess} {
  const Axis& column = form.product.column;
  const Axis& depth = form.bytes.depth[0];
  const Expr byte = chunk_.variable * kWidestAccess + byte_.variable;
  const Bindings point = {
      {column.variable, Min(panel_.variable * kWidth + within_.variable, column.extent - 1)},
      {depth.variable, Min(byte, depth.extent - 1)}};
  const auto pack = [&](const Axes& axes, const Expr& e) {
    return e.op() == Op::kLoad ? PackDensely(program, axes, Substitute(e, point)) : e;
  };
  codes_ = pack({panel_, chunk_, within_, byte_}, form.bytes.load);
  scales_ = pack({panel_, block_, within_}, form.scales.load);
  zeros_ = pack({panel_, block_, within_}, form.zeros.load);
}

int64_t CodedPanels::Count(const CodedProduct& form) {
  return CeilDiv(*AsInteger(form.product.column.extent), kWidth);
}

int64_t CodedPanels::Chunks(const CodedProduct& form) {
  return CeilDiv(*AsInteger(form.bytes.depth[0].extent), kWidestAccess);
}

Expr CodedPanels::Words(const Column& column, const Expr& chunk, const Piece& words) const {
  return Regroup(
      kU32, Vectorize(codes_, byte_.variable, {words.start * kWordBytes, words.lanes * kWordBytes},
                      {{panel_.variable, column.panel},
                       {chunk_.variable, chunk},
                       {within_.variable, column.within}}));
}

Expr CodedPanels::Scales(const Column& column, const Expr& block, int count) const {
  return ByBlock(scales_, column, block, count);
}

Expr CodedPanels::Zeros(const Column& column, const Expr& block, int count) const {
  return ByBlock(zeros_, column, block, count);
}

Expr CodedPanels::ByBlock(const Expr& load, const Column& column, const Expr& block,
                          int count) const {
  return Cast(kF32, Vectorize(load, within_.variable, {column.within, count},
                              {{panel_.variable, column.panel}, {block_.variable, block}}));
}

// Converting an integer is slow. But alone in the fraction of a float a code is a subnormal number
// already, which a GPU multiplies at full speed. No float32 is large enough to scale it all the
// way.
Expr Centred(const CodedProduct& form, const Expr& word, int index, const Expr& zero) {
  constexpr int kLeastExponent = -149;
  constexpr int kHalfWord = 16;
  const int place = index % kWordBytes * 8 + index / kWordBytes * form.bits;
  const int shift = place % kHalfWord;
  const Expr code = And(ShiftRight(word, place - shift), ((1 << form.bits) - 1) << shift);
  return Fma(Bitcast(kF32, code), std::ldexp(kCentredUnit, -kLeastExponent - shift),
             zero * -kCentredUnit);
}

Expr FourCodes(const CodedProduct& form, const Expr& word, const Expr& part) {
  return And(Elementwise(Op::kShiftRight, {word, Cast(kU32, part * form.bits)}),
             ((1 << form.bits) - 1) * kEachByte);
}

}  // namespace tunesmith
