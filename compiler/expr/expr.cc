#include "compiler/expr/expr.h"

#include <algorithm>

#include "compiler/expr/simplify.h"

namespace tunesmith {
namespace {

Expr Make(ExprNode node) { return Expr(std::make_shared<const ExprNode>(std::move(node))); }

// Gives the literals among `values` the type of the others.
void Unify(std::span<Expr> values) {
  const auto rank = [](const Expr& e) { return e->literal ? int{IsFloat(e.dtype())} : 2; };
  const DType dtype = std::ranges::max(values, {}, rank).dtype();
  for (Expr& value : values) {
    if (value->literal && value.dtype() != dtype) value = Cast(dtype, value);
    Check(value.dtype() == dtype, "an operation mixes element types");
  }
}

int BytesIn(const Expr& vector) { return vector.lanes() * SizeOf(vector.dtype()); }

int MatchLanes(Exprs& args) {
  const int lanes = std::ranges::max(args, {}, &Expr::lanes).lanes();
  for (Expr& arg : args) arg = Broadcast(arg, lanes);
  return lanes;
}

Expr Fold(Op op, Type type, Exprs args) {
  if (std::ranges::all_of(args, [](const Expr& e) { return e.op() == Op::kConstant; })) {
    const auto value = [&](size_t i) { return i < args.size() ? args[i]->value : Scalar{}; };
    return Constant(type.dtype,
                    Apply(op, type.dtype, args[0].dtype(), value(0), value(1), value(2)));
  }
  if (std::ranges::all_of(args, [](const Expr& e) { return e.op() == Op::kBroadcast; })) {
    for (Expr& arg : args) arg = Expr(arg.arg(0));
    return Broadcast(Fold(op, {type.dtype}, std::move(args)), type.lanes);
  }
  if (Expr simpler = Simplify(op, args); simpler.defined()) return simpler;
  return Make({op, type, std::move(args)});
}

}  // namespace

Expr Expr::Literal(DType dtype, Scalar value) {
  return Make({.op = Op::kConstant, .type = {dtype}, .value = value, .literal = true});
}

Expr Variable(std::string name, Type type) {
  return Make({.op = Op::kVariable, .type = type, .name = std::move(name)});
}

Expr Constant(DType dtype, Scalar value) {
  return Make({.op = Op::kConstant, .type = {dtype}, .value = value});
}

Expr Constant(Type type, double value) { return Broadcast(Cast(type.dtype, value), type.lanes); }

Expr Bool(bool value) { return Constant(DType::kBool, Scalar{value}); }

std::optional<int64_t> AsInteger(const Expr& e) {
  if (e.op() != Op::kConstant || IsFloat(e.dtype())) return std::nullopt;
  return e->value.integer;
}

bool IsInteger(const Expr& e, int64_t value) { return AsInteger(e) == value; }

bool Same(const Expr& a, const Expr& b) {
  if (a.get() == b.get()) return true;
  return a.op() == b.op() && a.op() != Op::kVariable && a.type() == b.type() &&
         a->value.integer == b->value.integer && a->padded == b->padded &&
         std::ranges::equal(a.args(), b.args(), Same);
}

Expr Elementwise(Op op, Exprs args) {
  Unify(std::span(args).subspan(op == Op::kSelect ? 1 : 0));
  const bool compares = op == Op::kLess || op == Op::kLessEqual || op == Op::kEqual;
  const Type type{compares ? DType::kBool : args.back().dtype(), MatchLanes(args)};
  return Fold(op, type, std::move(args));
}

Expr WithArgs(const Expr& e, Exprs args) {
  switch (e.op()) {
    case Op::kConstant:
    case Op::kVariable: return e;
    case Op::kCast: return Cast(e.dtype(), args[0]);
    case Op::kBitcast: return Bitcast(e.dtype(), args[0]);
    case Op::kRead: {
      ExprNode read = *e.get();
      read.args = std::move(args);
      return Make(std::move(read));
    }
    case Op::kLoad: args.resize(3); return Load(SourceOf(e), e.dtype(), args[0], args[1], args[2]);
    case Op::kRamp: return Ramp(args[0], args[1], e.lanes());
    case Op::kBroadcast: return Broadcast(args[0], e.lanes());
    case Op::kLanes: return Lanes(args[0], static_cast<int>(e->value.integer), e.lanes());
    case Op::kRegroup: return Regroup(e.dtype(), args[0]);
    case Op::kDot: return Dot(args[0], args[1], args[2]);
    case Op::kMatrixDot: return MatrixDot(args[0], args[1], args[2]);
    default: return Elementwise(e.op(), std::move(args));
  }
}

Expr Cast(DType dtype, const Expr& e) {
  if (e.dtype() == dtype && !e->literal) return e;
  // A 16-bit float converts only to and from float32.
  const bool two_steps = (IsHalf(dtype) || IsHalf(e.dtype())) && dtype != DType::kF32;
  return Fold(Op::kCast, {dtype, e.lanes()}, {two_steps ? Cast(DType::kF32, e) : e});
}

Expr Bitcast(DType dtype, const Expr& e) {
  Check(SizeOf(dtype) == SizeOf(e.dtype()), "a bitcast changes the size");
  return Fold(Op::kBitcast, {dtype, e.lanes()}, {e});
}

Expr Read(int operand, DType dtype, Exprs indices, const Expr& fill) {
  if (fill.defined()) indices.push_back(Cast(dtype, fill));
  return Make({.op = Op::kRead,
               .type = {dtype},
               .args = std::move(indices),
               .value = {operand},
               .padded = fill.defined()});
}

Exprs IndicesOf(const Expr& read) {
  return {read.args().begin(), read.args().end() - (read->padded ? 1 : 0)};
}

Expr Load(int buffer, DType dtype, const Expr& index, const Expr& guard, const Expr& fill) {
  Exprs args = {index};
  if (guard.defined() && !IsInteger(guard, 1)) {
    // A guard that is the same in all lanes stays a scalar.
    const int lanes = std::max({index.lanes(), guard.lanes(), fill.lanes()});
    args = {Broadcast(index, lanes), guard, Broadcast(Cast(dtype, fill), lanes)};
    if (IsInteger(guard, 0)) return args[2];
  }
  const Type type{dtype, args[0].lanes()};
  return Make({.op = Op::kLoad, .type = type, .args = std::move(args), .value = {buffer}});
}

Expr Ramp(const Expr& base, const Expr& stride, int lanes) {
  if (lanes == 1) return base;
  return Make({Op::kRamp, {base.dtype(), lanes}, {base, stride}});
}

Expr Broadcast(const Expr& e, int lanes) {
  if (e.lanes() == lanes) return e;
  Check(e.lanes() == 1, "an operation mixes vector widths");
  return Make({Op::kBroadcast, {e.dtype(), lanes}, {e}});
}

Expr Lanes(const Expr& vector, int first, int count) {
  Check(count > 0 && first + count <= vector.lanes(), "lanes past the end of a vector");
  if (count == vector.lanes()) return vector;
  return Make({Op::kLanes, {vector.dtype(), count}, {vector}, {first}});
}

Expr Regroup(DType dtype, const Expr& vector) {
  if (vector.dtype() == dtype) return vector;
  if (vector.op() == Op::kRegroup) return Regroup(dtype, vector.arg(0));
  Check(BytesIn(vector) % SizeOf(dtype) == 0, "a vector is regrouped into part of an element");
  return Make({Op::kRegroup, {dtype, BytesIn(vector) / SizeOf(dtype)}, {vector}});
}

Expr Dot(const Expr& sums, const Expr& a, const Expr& b) {
  Check(a.lanes() == b.lanes() && BytesIn(a) == BytesIn(sums) && BytesIn(b) == BytesIn(sums),
        "a dot product mixes vector widths");
  return Make({Op::kDot, sums.type(), {sums, a, b}});
}

Expr MatrixDot(const Expr& sums, const Expr& rows, const Expr& columns) {
  return Make({Op::kMatrixDot, sums.type(), {sums, rows, columns}});
}

}  // namespace tunesmith
