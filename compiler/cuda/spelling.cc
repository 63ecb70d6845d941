#include "compiler/cuda/spelling.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "support/narrow.h"
#include "support/text.h"

namespace tunesmith {
namespace {

using Args = std::vector<std::string>;

std::string_view SymbolOf(Op op) {
  switch (op) {
    case Op::kAdd: return "+";
    case Op::kSub: return "-";
    case Op::kMul: return "*";
    case Op::kDiv: return "/";
    case Op::kRem: return "%";
    case Op::kLess: return "<";
    case Op::kLessEqual: return "<=";
    case Op::kEqual: return "==";
    case Op::kAnd: return "&";
    case Op::kOr: return "|";
    case Op::kXor: return "^";
    default: return "";
  }
}

std::string_view FunctionOf(Op op) {
  switch (op) {
    case Op::kFma: return "fma";
    case Op::kAbs: return "fabs";
    case Op::kSqrt: return "sqrt";
    case Op::kFloor: return "floor";
    case Op::kRound: return "rint";
    case Op::kExp: return "exp";
    case Op::kLog: return "log";
    case Op::kTanh: return "tanh";
    case Op::kErf: return "erf";
    case Op::kPow: return "pow";
    default: Bug("an integer operation on floats");
  }
}

std::string Infix(Op op, const Args& args, std::string_view cast = "") {
  return fmt::format("{0}{1} {2} {0}{3}", cast, args[0], SymbolOf(op), args[1]);
}

std::string Conversion(DType from, DType to, const std::string& value) {
  if (IsHalf(from)) return fmt::format("from_{}({})", PtxFactorName(from), value);
  if (IsHalf(to)) return fmt::format("to_{}({})", PtxFactorName(to), value);
  if (to == DType::kBool) return value + " != 0";
  if (!IsFloat(from) || IsFloat(to)) return fmt::format("({}){}", TypeName(to), value);
  return fmt::format("({})saturate_{}({})", TypeName(to), to == DType::kU64 ? "unsigned" : "signed",
                     value);
}

// In 64 unsigned bits, where overflow wraps. The compiler narrows what it can.
std::string WrappingOperation(Op op, DType dtype, const Args& args) {
  const std::string_view type = TypeName(dtype);
  const std::string& a = args.front();
  const std::string& b = args.back();
  switch (op) {
    case Op::kDiv: return fmt::format("divide<{}>({}, {})", type, a, b);
    case Op::kRem: return fmt::format("modulo<{}>({}, {})", type, a, b);
    case Op::kFma: return fmt::format("({})((u64){} * (u64){} + (u64){})", type, a, args[1], b);
    case Op::kShiftLeft: return fmt::format("({})((u64){} << ({} & 63))", type, a, b);
    case Op::kShiftRight:
      return fmt::format("({})(({}){} >> ({} & 63))", type, IsSigned(dtype) ? "long long" : "u64",
                         a, b);
    case Op::kAbs: return fmt::format("{1} >= 0 ? ({0}){1} : ({0})(0 - (u64){1})", type, a);
    default: return fmt::format("({})({})", type, Infix(op, args, "(u64)"));
  }
}

// Plain arithmetic, in as few bits as will do, if it cannot overflow or divide by zero.
std::optional<std::string> IndexOperation(const Expr& e, const Args& args, IndexAnalysis& indices) {
  const IndexFacts result = indices.Of(e);
  if (result.may_wrap() || SymbolOf(e.op()).empty()) return std::nullopt;
  const IndexFacts a = indices.Of(e.arg(0));
  const IndexFacts b = indices.Of(e.arg(1));
  const bool narrow = result.fits_32_bits() && a.fits_32_bits() && b.fits_32_bits();
  const bool divides = e.op() == Op::kDiv || e.op() == Op::kRem;
  if (divides && b.range.min <= 0) return std::nullopt;
  if (divides && a.range.min >= 0) return Infix(e.op(), args, narrow ? "(unsigned)" : "(u64)");
  return Infix(e.op(), args, narrow ? "" : "(long long)");
}

}  // namespace

std::string_view TypeName(DType dtype) {
  switch (dtype) {
    case DType::kBool: return "bool";
    case DType::kI8: return "signed char";
    case DType::kI16: return "short";
    case DType::kI32: return "int";
    case DType::kI64: return "long long";
    case DType::kU8: return "unsigned char";
    case DType::kU16:
    case DType::kF16:
    case DType::kBF16: return "unsigned short";
    case DType::kU32: return "unsigned";
    case DType::kU64: return "u64";
    case DType::kF32: return "float";
    case DType::kF64: return "double";
    default: Check(IsNarrow(dtype), "unknown element type");
  }
  return TypeName(ByteTypeOf(dtype));
}

std::string_view StoredTypeName(DType dtype) {
  return TypeName(dtype == DType::kBool ? DType::kU8 : dtype);
}

std::string_view TypeName(DType dtype, const IndexFacts& facts) {
  return TypeName(facts.fits_32_bits() ? DType::kI32 : dtype);
}

std::string_view PtxFactorName(DType dtype) {
  switch (dtype) {
    case DType::kU8: return "u8";
    case DType::kI8: return "s8";
    case DType::kF16: return "f16";
    case DType::kBF16: return "bf16";
    case DType::kF32: return "tf32";
    default: Bug("no instruction multiplies matrices of a type");
  }
}

std::string BufferName(int buffer) { return fmt::format("buffer{}", buffer); }

std::string SpellConstant(const Expr& constant) {
  const DType dtype = constant.dtype();
  const int64_t integer = constant->value.integer;
  const double real = constant->value.real();
  if (IsHalf(dtype)) return SpellConstant(Bitcast(DType::kU16, constant));
  if (dtype == DType::kBool) return integer != 0 ? "true" : "false";
  if (IsFloat(dtype) && std::isfinite(real)) {
    return fmt::format(fmt::runtime(std::signbit(real) ? "({:a}{})" : "{:a}{}"), real,
                       dtype == DType::kF32 ? "f" : "");
  }
  if (dtype == DType::kF32)
    return fmt::format("bitcast<float>({:#x}u)", std::bit_cast<uint32_t>(static_cast<float>(real)));
  const std::string bits = fmt::format("{:#x}ull", static_cast<uint64_t>(integer));
  if (dtype == DType::kF64) return fmt::format("bitcast<double>({})", bits);
  if (dtype != DType::kI64 || !IndexAnalysis().Of(constant).fits_32_bits())
    return fmt::format("({}){}", TypeName(dtype), bits);
  return integer < 0 ? fmt::format("({})", integer) : std::to_string(integer);
}

std::string SpellOperation(const Expr& e, const Args& args, IndexAnalysis& indices) {
  const Op op = e.op();
  const DType operand = e.arg(0).dtype();
  switch (op) {
    case Op::kCast: return Conversion(operand, e.dtype(), args[0]);
    case Op::kBitcast:
      return fmt::format("bitcast<{}, {}>({})", TypeName(e.dtype()), TypeName(operand), args[0]);
    case Op::kSelect: return fmt::format("{} ? {} : {}", args[0], args[1], args[2]);
    case Op::kMin: return fmt::format("{1} < {0} ? {1} : {0}", args[0], args[1]);
    case Op::kMax: return fmt::format("{0} < {1} ? {1} : {0}", args[0], args[1]);
    default: break;
  }
  if (e.dtype() == DType::kBool && !SymbolOf(op).empty()) return Infix(op, args);
  if (!IsFloat(operand)) {
    return IndexOperation(e, args, indices).value_or(WrappingOperation(op, operand, args));
  }
  if (!SymbolOf(op).empty()) return Infix(op, args);
  return fmt::format("{}{}({})", FunctionOf(op), operand == DType::kF32 ? "f" : "",
                     Join(args, ", "));
}

}  // namespace tunesmith
