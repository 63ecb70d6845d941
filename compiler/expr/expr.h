#pragma once

#include <concepts>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "compiler/expr/scalar.h"

namespace tunesmith {

struct Type {
  DType dtype = DType::kI64;
  int lanes = 1;

  bool operator==(const Type&) const = default;
};

struct ExprNode;

// An immutable expression. Dimensions, indices, the scalar definitions of operators and the vector
// code in loops are all made of these. The functions that build one simplify as they go.
class Expr {
 public:
  Expr() = default;
  explicit Expr(std::shared_ptr<const ExprNode> node) : node_(std::move(node)) {}

  // A bare number takes the type of whatever it is combined with. Alone, an integer is an index.
  template <std::integral T>
  Expr(T value) : Expr(Literal(DType::kI64, {static_cast<int64_t>(value)})) {}
  template <std::floating_point T>
  Expr(T value) : Expr(Literal(DType::kF64, Scalar::Real(value))) {}

  bool defined() const { return node_ != nullptr; }
  const ExprNode* get() const { return node_.get(); }
  const ExprNode* operator->() const { return node_.get(); }

  Op op() const;
  Type type() const;
  DType dtype() const { return type().dtype; }
  int lanes() const { return type().lanes; }
  const std::vector<Expr>& args() const;
  const Expr& arg(size_t index) const { return args()[index]; }

 private:
  static Expr Literal(DType dtype, Scalar value);

  std::shared_ptr<const ExprNode> node_;
};

using Exprs = std::vector<Expr>;

struct ExprNode {
  Op op;
  Type type;
  Exprs args;
  Scalar value;           // A constant, an operand or buffer, a first lane, or a size's bound.
  std::string name;       // Of a variable, for printing. Variables are told apart by identity.
  bool literal = false;   // A constant that has not met a type yet.
  bool padded = false;    // A read whose last argument stands in for elements out of bounds.
  int32_t expected = -1;  // What a size that only a run can tell is taken for, if not negative.
};

inline Op Expr::op() const { return node_->op; }
inline Type Expr::type() const { return node_->type; }
inline const Exprs& Expr::args() const { return node_->args; }

Expr Variable(std::string name, Type type = {});
Expr Constant(DType dtype, Scalar value);
Expr Constant(Type type, double value);
Expr Bool(bool value);

// The value of an integer or boolean constant.
std::optional<int64_t> AsInteger(const Expr& e);
bool IsInteger(const Expr& e, int64_t value);

// Structural equality.
bool Same(const Expr& a, const Expr& b);

// An element-wise operation. Scalar arguments are broadcast to meet vector ones.
Expr Elementwise(Op op, Exprs args);

// `e` with other arguments, simplified again.
Expr WithArgs(const Expr& e, Exprs args);

inline Expr operator+(const Expr& a, const Expr& b) { return Elementwise(Op::kAdd, {a, b}); }
inline Expr operator-(const Expr& a, const Expr& b) { return Elementwise(Op::kSub, {a, b}); }
inline Expr operator*(const Expr& a, const Expr& b) { return Elementwise(Op::kMul, {a, b}); }
inline Expr operator/(const Expr& a, const Expr& b) { return Elementwise(Op::kDiv, {a, b}); }
inline Expr operator%(const Expr& a, const Expr& b) { return Elementwise(Op::kRem, {a, b}); }
inline Expr operator-(const Expr& a) { return a * -1; }
inline Expr Min(const Expr& a, const Expr& b) { return Elementwise(Op::kMin, {a, b}); }
inline Expr Max(const Expr& a, const Expr& b) { return Elementwise(Op::kMax, {a, b}); }
inline Expr Less(const Expr& a, const Expr& b) { return Elementwise(Op::kLess, {a, b}); }
inline Expr LessEqual(const Expr& a, const Expr& b) { return Elementwise(Op::kLessEqual, {a, b}); }
inline Expr Equal(const Expr& a, const Expr& b) { return Elementwise(Op::kEqual, {a, b}); }
inline Expr And(const Expr& a, const Expr& b) { return Elementwise(Op::kAnd, {a, b}); }
inline Expr Or(const Expr& a, const Expr& b) { return Elementwise(Op::kOr, {a, b}); }
inline Expr Xor(const Expr& a, const Expr& b) { return Elementwise(Op::kXor, {a, b}); }
inline Expr Not(const Expr& a) { return Xor(a, Bool(true)); }
inline Expr IsNan(const Expr& a) { return Not(Equal(a, a)); }
inline Expr ShiftLeft(const Expr& a, int bits) { return Elementwise(Op::kShiftLeft, {a, bits}); }
inline Expr ShiftRight(const Expr& a, int bits) { return Elementwise(Op::kShiftRight, {a, bits}); }
inline Expr Square(const Expr& a) { return a * a; }
inline Expr Abs(const Expr& a) { return Elementwise(Op::kAbs, {a}); }
inline Expr Sqrt(const Expr& a) { return Elementwise(Op::kSqrt, {a}); }
inline Expr Floor(const Expr& a) { return Elementwise(Op::kFloor, {a}); }
inline Expr Round(const Expr& a) { return Elementwise(Op::kRound, {a}); }
inline Expr Exp(const Expr& a) { return Elementwise(Op::kExp, {a}); }
inline Expr Log(const Expr& a) { return Elementwise(Op::kLog, {a}); }
inline Expr Tanh(const Expr& a) { return Elementwise(Op::kTanh, {a}); }
inline Expr Erf(const Expr& a) { return Elementwise(Op::kErf, {a}); }
inline Expr Pow(const Expr& a, const Expr& b) { return Elementwise(Op::kPow, {a, b}); }
inline Expr Fma(const Expr& a, const Expr& b, const Expr& c) {
  return Elementwise(Op::kFma, {a, b, c});
}
inline Expr Select(const Expr& condition, const Expr& yes, const Expr& no) {
  return Elementwise(Op::kSelect, {condition, yes, no});
}
// NaN stays NaN.
inline Expr Clamp(const Expr& a, const Expr& low, const Expr& high) {
  return Min(Max(a, low), high);
}

Expr Cast(DType dtype, const Expr& e);
Expr Bitcast(DType dtype, const Expr& e);

// The 16-bit float or the small integer that `e` widens to at most 32 bits. Otherwise itself.
inline const Expr& Unwidened(const Expr& e) {
  const bool widens = e.op() == Op::kCast && SizeOf(e.dtype()) <= 4 &&
                      SizeOf(e.arg(0).dtype()) < SizeOf(e.dtype()) &&
                      e.arg(0).dtype() != DType::kBool;
  return widens ? e.arg(0) : e;
}

// In a stage: an element of an operand. With a `fill`, the indices may be out of bounds.
Expr Read(int operand, DType dtype, Exprs indices, const Expr& fill = {});
Exprs IndicesOf(const Expr& read);

// In loops: elements of a flat buffer, one for each lane of `index`. Where `guard` is false, the
// result is `fill` and memory is not touched.
Expr Load(int buffer, DType dtype, const Expr& index, const Expr& guard = {},
          const Expr& fill = {});
inline bool IsGuarded(const Expr& load) { return load.args().size() == 3; }

// The operand of a read, or the buffer of a load.
inline int SourceOf(const Expr& access) { return static_cast<int>(access->value.integer); }

Expr Ramp(const Expr& base, const Expr& stride, int lanes);
Expr Broadcast(const Expr& e, int lanes);
Expr Lanes(const Expr& vector, int first, int count);

// The same bits, as more or fewer elements of another type.
Expr Regroup(DType dtype, const Expr& vector);

// Adds to each lane of `sums` the products of the elements of `a` and `b` that lie in its bits.
// Where the sums have 16 bits, so must each lane's two products together. A GPU takes only bytes.
Expr Dot(const Expr& sums, const Expr& a, const Expr& b);

// Adds to a 2x2 matrix of int32 the products of two rows of 8 unsigned bytes and two columns of 8
// signed ones. Only Arm's I8MM has it.
Expr MatrixDot(const Expr& sums, const Expr& rows, const Expr& columns);

std::string ToString(Type type);
std::string ToString(const Expr& e);
std::string ToString(const Exprs& list);  // "[a, b]"

}  // namespace tunesmith
