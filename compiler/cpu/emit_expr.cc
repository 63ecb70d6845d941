#include "compiler/cpu/emit_expr.h"

#include <llvm/IR/InlineAsm.h>

#include <algorithm>
#include <numeric>
#include <set>

#include "compiler/cpu/emit_dot.h"
#include "compiler/cpu/math.h"
#include "compiler/expr/analysis.h"
#include "compiler/expr/half_floats.h"

namespace tunesmith {
namespace {

using llvm::Value;
namespace Intrinsic = llvm::Intrinsic;

bool IsContiguous(const Expr& index) {
  return index.lanes() == 1 || (index.op() == Op::kRamp && IsInteger(index.arg(1), 1));
}

// One lane of `e`. It is a constant if `e` is made only of constants.
Expr LaneOf(const Expr& e, int lane) {
  if (e.op() == Op::kBroadcast) return e.arg(0);
  if (e.op() == Op::kRamp) return e.arg(0) + e.arg(1) * lane;
  if (!IsElementwise(e.op())) return Lanes(e, lane, 1);
  Exprs args;
  for (const Expr& arg : e.args()) args.push_back(LaneOf(arg, lane));
  return WithArgs(e, std::move(args));
}

// Whether the lanes lie at fixed offsets from one place.
bool IsPattern(const Expr& index) {
  return index.op() == Op::kAdd && index.arg(0).op() == Op::kBroadcast &&
         FindAll(index.arg(1), Op::kVariable).empty() && FindAll(index.arg(1), Op::kLoad).empty() &&
         FindAll(index.arg(1), Op::kLanes).empty();
}

// A bool is a bit in registers and a byte in memory.
Type StoredType(Type type) {
  return {type.dtype == DType::kBool ? DType::kU8 : type.dtype, type.lanes};
}

llvm::Align AlignmentOf(const Expr& element) { return llvm::Align(SizeOf(element.dtype())); }

}  // namespace

// A 16-bit float travels as its bits.
llvm::Type* ExprEmitter::TypeOf(Type type) {
  llvm::Type* element = builder_.getIntNTy(type.dtype == DType::kBool ? 1 : 8 * SizeOf(type.dtype));
  if (type.dtype == DType::kF32) element = builder_.getFloatTy();
  if (type.dtype == DType::kF64) element = builder_.getDoubleTy();
  return type.lanes == 1 ? element : llvm::FixedVectorType::get(element, type.lanes);
}

llvm::BasicBlock* ExprEmitter::NewBlock(const char* name) {
  return llvm::BasicBlock::Create(builder_.getContext(), name,
                                  builder_.GetInsertBlock()->getParent());
}

Value* ExprEmitter::Emit(const Expr& e) {
  shared_.clear();
  return Shared(e);
}

Value* ExprEmitter::Shared(const Expr& e) {
  if (const auto found = shared_.find(e.get()); found != shared_.end()) return found->second.second;
  Value* value = Translate(e);
  shared_[e.get()] = {e, value};
  return value;
}

Value* ExprEmitter::Translate(const Expr& e) {
  if (e.op() == Op::kCast && (IsHalf(e.dtype()) || IsHalf(e.arg(0).dtype()))) return ConvertHalf(e);
  if (const Expr expanded = ExpandMath(e); expanded.defined()) return Shared(expanded);
  llvm::Type* type = TypeOf(e.type());
  switch (e.op()) {
    case Op::kConstant:
      if (IsHalf(e.dtype())) return Shared(Bitcast(DType::kU16, e));
      return IsFloat(e.dtype()) ? llvm::ConstantFP::get(type, e->value.real())
                                : llvm::ConstantInt::get(type, e->value.integer);
    case Op::kVariable: {
      Value* bound = variables_.at(e.get());
      return bound->getType()->isPointerTy() ? builder_.CreateLoad(type, bound) : bound;
    }
    case Op::kLoad: return TranslateLoad(e);
    default: break;
  }

  std::vector<Value*> args;
  for (const Expr& arg : e.args()) args.push_back(Shared(arg));
  const auto splat = [&](Value* scalar) { return builder_.CreateVectorSplat(e.lanes(), scalar); };
  switch (e.op()) {
    case Op::kCast: return Convert(args[0], e.arg(0).type(), e.type());
    case Op::kBitcast:
    case Op::kRegroup: return builder_.CreateBitCast(args[0], type);
    case Op::kDot:
    case Op::kMatrixDot: return EmitDot(builder_, features_, e, args);
    case Op::kSelect: return builder_.CreateSelect(args[0], args[1], args[2]);
    case Op::kBroadcast: return splat(args[0]);
    case Op::kRamp: {
      Value* steps = builder_.CreateMul(splat(args[1]), builder_.CreateStepVector(type));
      return builder_.CreateAdd(splat(args[0]), steps);
    }
    case Op::kLanes: {
      if (e.lanes() == 1) return builder_.CreateExtractElement(args[0], e->value.integer);
      std::vector<int> lanes(e.lanes());
      std::iota(lanes.begin(), lanes.end(), static_cast<int>(e->value.integer));
      return builder_.CreateShuffleVector(args[0], lanes);
    }
    case Op::kFma:
      if (Value* sum = AddPairInPlace(e, args)) return sum;
      [[fallthrough]];
    default: {
      const DType operand = e.arg(0).dtype();
      return IsFloat(operand) ? FloatOperation(e.op(), args)
                              : IntegerOperation(e.op(), IsSigned(operand), args);
    }
  }
}

// Where a product of two fresh sums is added to a running total, LLVM puts the result in a factor's
// register. A tile's totals then wander, and spill. Returns null for any other multiply-add.
Value* ExprEmitter::AddPairInPlace(const Expr& fma, const std::vector<Value*>& args) {
  const int lanes = features_.isa == Isa::kAvx512 ? 16 : features_.isa == Isa::kAvx2 ? 8 : 0;
  if (fma.type() != Type{DType::kF32, lanes} || fma.arg(0).op() != Op::kAdd ||
      fma.arg(1).op() != Op::kAdd || fma.arg(2).op() != Op::kVariable)
    return nullptr;
  llvm::Type* type = args[0]->getType();
  return builder_.CreateCall(
      llvm::InlineAsm::get(llvm::FunctionType::get(type, {type, type, type}, false),
                           "vfmadd231ps $2, $1, $0", "=v,v,v,0", false),
      args);
}

Value* ExprEmitter::FloatOperation(Op op, const std::vector<Value*>& args) {
  Value* a = args.front();
  Value* b = args.back();
  switch (op) {
    case Op::kAdd: return builder_.CreateFAdd(a, b);
    case Op::kSub: return builder_.CreateFSub(a, b);
    case Op::kMul: return builder_.CreateFMul(a, b);
    case Op::kDiv: return builder_.CreateFDiv(a, b);
    case Op::kMin: return builder_.CreateSelect(builder_.CreateFCmpOLT(b, a), b, a);
    case Op::kMax: return builder_.CreateSelect(builder_.CreateFCmpOGT(b, a), b, a);
    case Op::kFma: return builder_.CreateIntrinsic(a->getType(), Intrinsic::fmuladd, args);
    case Op::kLess: return builder_.CreateFCmpOLT(a, b);
    case Op::kLessEqual: return builder_.CreateFCmpOLE(a, b);
    case Op::kEqual: return builder_.CreateFCmpOEQ(a, b);
    case Op::kAbs: return builder_.CreateUnaryIntrinsic(Intrinsic::fabs, a);
    case Op::kSqrt: return builder_.CreateUnaryIntrinsic(Intrinsic::sqrt, a);
    case Op::kFloor: return builder_.CreateUnaryIntrinsic(Intrinsic::floor, a);
    case Op::kRound: return builder_.CreateUnaryIntrinsic(Intrinsic::roundeven, a);
    default: Bug("an integer operation on floats");
  }
}

Value* ExprEmitter::IntegerOperation(Op op, bool is_signed, const std::vector<Value*>& args) {
  Value* a = args.front();
  Value* b = args.back();
  const auto less = [&](Value* x, Value* y) {
    return is_signed ? builder_.CreateICmpSLT(x, y) : builder_.CreateICmpULT(x, y);
  };
  switch (op) {
    case Op::kAdd: return builder_.CreateAdd(a, b);
    case Op::kSub: return builder_.CreateSub(a, b);
    case Op::kMul: return builder_.CreateMul(a, b);
    case Op::kDiv:
    case Op::kRem: return Divide(op, is_signed, a, b);
    case Op::kMin: return builder_.CreateSelect(less(b, a), b, a);
    case Op::kMax: return builder_.CreateSelect(less(a, b), b, a);
    case Op::kFma: return builder_.CreateAdd(builder_.CreateMul(args[0], args[1]), args[2]);
    case Op::kLess: return less(a, b);
    case Op::kLessEqual: return builder_.CreateNot(less(b, a));
    case Op::kEqual: return builder_.CreateICmpEQ(a, b);
    case Op::kAnd: return builder_.CreateAnd(a, b);
    case Op::kOr: return builder_.CreateOr(a, b);
    case Op::kXor: return builder_.CreateXor(a, b);
    case Op::kShiftLeft: return builder_.CreateShl(a, b);
    case Op::kShiftRight: return is_signed ? builder_.CreateAShr(a, b) : builder_.CreateLShr(a, b);
    case Op::kAbs:
      return is_signed ? builder_.CreateBinaryIntrinsic(Intrinsic::abs, a, builder_.getFalse()) : a;
    default: Bug("a float operation on integers");
  }
}

// Division by zero, and of the least integer by -1, would trap. A constant divisor folds the
// checks away.
Value* ExprEmitter::Divide(Op op, bool is_signed, Value* a, Value* b) {
  const auto number = [&](int64_t value) {
    return llvm::ConstantInt::getSigned(a->getType(), value);
  };
  Value* by_zero = builder_.CreateICmpEQ(b, number(0));
  Value* traps =
      is_signed ? builder_.CreateOr(by_zero, builder_.CreateICmpEQ(b, number(-1))) : by_zero;
  Value* divisor = builder_.CreateSelect(traps, number(1), b);
  if (op == Op::kRem) {
    return is_signed ? builder_.CreateSRem(a, divisor) : builder_.CreateURem(a, divisor);
  }
  Value* quotient = is_signed ? builder_.CreateSDiv(a, divisor) : builder_.CreateUDiv(a, divisor);
  return builder_.CreateSelect(traps, builder_.CreateMul(a, b), quotient);
}

Value* ExprEmitter::Convert(Value* value, Type from, Type to) {
  llvm::Type* type = TypeOf(to);
  if (from == to) return value;
  if (to.dtype == DType::kBool) {
    Value* zero = llvm::Constant::getNullValue(value->getType());
    return IsFloat(from.dtype) ? builder_.CreateFCmpUNE(value, zero)
                               : builder_.CreateICmpNE(value, zero);
  }
  if (IsFloat(from.dtype)) {
    if (IsFloat(to.dtype)) return builder_.CreateFPCast(value, type);
    const auto saturate = to.dtype == DType::kU64 ? Intrinsic::fptoui_sat : Intrinsic::fptosi_sat;
    Value* wide = builder_.CreateIntrinsic(TypeOf({DType::kI64, to.lanes}), saturate, {value});
    return builder_.CreateTrunc(wide, type);
  }
  if (!IsFloat(to.dtype)) return builder_.CreateIntCast(value, type, IsSigned(from.dtype));
  return IsSigned(from.dtype) ? builder_.CreateSIToFP(value, type)
                              : builder_.CreateUIToFP(value, type);
}

Value* ExprEmitter::ConvertHalf(const Expr& cast) {
  const bool widens = cast.dtype() == DType::kF32;
  if ((widens ? cast.arg(0) : cast).dtype() != DType::kF16 || !features_.TryToUse(kHalfConversion))
    return Shared(ExpandHalfCast(cast));
  llvm::Type* type = TypeOf(cast.type());
  llvm::Type* half = type->getWithNewType(builder_.getHalfTy());
  Value* x = Shared(cast.arg(0));
  return widens ? builder_.CreateFPExt(builder_.CreateBitCast(x, half), type)
                : builder_.CreateBitCast(builder_.CreateFPTrunc(x, half), type);
}

Value* ExprEmitter::EmitAddress(int buffer, const Expr& index) {
  shared_.clear();
  return AddressOf(buffer, index);
}

// A constant offset is a step of its own, so that the accesses of a tile share one pointer. LLVM
// would otherwise work out, hoist and spill an address for each.
Value* ExprEmitter::AddressOf(int buffer, const Expr& index) {
  const auto [dtype, pointer, is_input] = buffers_[buffer];
  llvm::Type* element = TypeOf(StoredType({dtype}));
  const std::optional<int64_t> offset =
      index.op() == Op::kAdd && index.lanes() == 1 ? AsInteger(index.arg(1)) : std::nullopt;
  if (!offset) return builder_.CreateGEP(element, pointer, Shared(index));
  return builder_.CreateConstGEP1_64(element, AddressOf(buffer, index.arg(0)), *offset);
}

// One address for a contiguous access, and otherwise one for each lane.
std::vector<Value*> ExprEmitter::AddressesOf(int buffer, const Expr& index) {
  std::vector<Value*> addresses;
  for (int lane = 0; lane < (IsContiguous(index) ? 1 : index.lanes()); ++lane) {
    const Expr element =
        index.op() == Op::kRamp ? index.arg(0) + index.arg(1) * lane : Lanes(index, lane, 1);
    addresses.push_back(AddressOf(buffer, element));
  }
  return addresses;
}

Value* ExprEmitter::LoadLanes(const Expr& load, const std::vector<Value*>& addresses) {
  const Type stored = StoredType(load.type());
  if (addresses.size() == 1) {
    llvm::LoadInst* loaded =
        builder_.CreateAlignedLoad(TypeOf(stored), addresses[0], AlignmentOf(load));
    // A zero point is then widened once, and not again after each store of an epilogue.
    if (SizeOf(load.dtype()) < 4 && AsInteger(load.arg(0)) && buffers_[SourceOf(load)].is_input)
      loaded->setMetadata(llvm::LLVMContext::MD_invariant_load,
                          llvm::MDNode::get(builder_.getContext(), {}));
    return loaded;
  }
  Value* vector = llvm::PoisonValue::get(TypeOf(stored));
  for (size_t lane = 0; lane < addresses.size(); ++lane) {
    Value* element = builder_.CreateLoad(TypeOf({stored.dtype}), addresses[lane]);
    vector = builder_.CreateInsertElement(vector, element, lane);
  }
  return vector;
}

// Loads each run of neighbouring elements whole, and shuffles it into its lanes.
Value* ExprEmitter::LoadPattern(const Expr& load) {
  const Type stored = StoredType(load.type());
  const Expr& base = load.arg(0).arg(0).arg(0);

  std::vector<int64_t> offsets(load.lanes());
  for (int lane = 0; lane < load.lanes(); ++lane)
    offsets[lane] = AsInteger(LaneOf(load.arg(0).arg(1), lane)).value();

  Value* vector = llvm::PoisonValue::get(TypeOf(stored));
  const auto is_read = [&](int64_t offset) { return std::ranges::count(offsets, offset) > 0; };
  for (const int64_t first : std::set(offsets.begin(), offsets.end())) {
    if (is_read(first - 1)) continue;
    int count = 1;
    while (is_read(first + count)) ++count;
    Value* run =
        builder_.CreateAlignedLoad(llvm::FixedVectorType::get(TypeOf({stored.dtype}), count),
                                   AddressOf(SourceOf(load), base + first), AlignmentOf(load));
    std::vector<int> placed;
    std::vector<int> blended;
    for (int lane = 0; lane < load.lanes(); ++lane) {
      const bool within = offsets[lane] >= first && offsets[lane] < first + count;
      placed.push_back(within ? static_cast<int>(offsets[lane] - first) : llvm::PoisonMaskElem);
      blended.push_back(within ? load.lanes() + lane : lane);
    }
    vector =
        builder_.CreateShuffleVector(vector, builder_.CreateShuffleVector(run, placed), blended);
  }
  return vector;
}

Value* ExprEmitter::TranslateLoad(const Expr& load) {
  const Type stored = StoredType(load.type());
  const Expr& index = load.arg(0);
  const auto finish = [&](Value* value) { return Convert(value, stored, load.type()); };
  if (!IsGuarded(load) && IsPattern(index)) return finish(LoadPattern(load));
  if (!IsGuarded(load)) return finish(LoadLanes(load, AddressesOf(SourceOf(load), index)));

  Value* guard = Shared(load.arg(1));
  Value* fill = Convert(Shared(load.arg(2)), load.type(), stored);
  if (load.arg(1).lanes() > 1) {
    if (IsContiguous(index)) {
      return finish(builder_.CreateMaskedLoad(TypeOf(stored), AddressesOf(SourceOf(load), index)[0],
                                              AlignmentOf(load), guard, fill));
    }
    return finish(builder_.CreateMaskedGather(TypeOf(stored), AddressOf(SourceOf(load), index),
                                              AlignmentOf(load), guard, fill));
  }

  // The addresses come before the branch, since later code may share their arithmetic.
  const std::vector<Value*> addresses = AddressesOf(SourceOf(load), index);
  llvm::BasicBlock* before = builder_.GetInsertBlock();
  llvm::BasicBlock* inside = NewBlock("in_bounds");
  llvm::BasicBlock* after = NewBlock("loaded");
  builder_.CreateCondBr(guard, inside, after);
  builder_.SetInsertPoint(inside);
  Value* loaded = LoadLanes(load, addresses);
  builder_.CreateBr(after);
  builder_.SetInsertPoint(after);
  llvm::PHINode* either = builder_.CreatePHI(TypeOf(stored), 2);
  either->addIncoming(fill, before);
  either->addIncoming(loaded, inside);
  return finish(either);
}

void ExprEmitter::EmitStore(int buffer, const Expr& index, const Expr& value) {
  Value* stored = Convert(Emit(value), value.type(), StoredType(value.type()));
  const std::vector<Value*> addresses = AddressesOf(buffer, index);
  for (size_t lane = 0; lane < addresses.size(); ++lane) {
    Value* part = addresses.size() == 1 ? stored : builder_.CreateExtractElement(stored, lane);
    builder_.CreateAlignedStore(part, addresses[lane], AlignmentOf(value));
  }
}

}  // namespace tunesmith
