#include "compiler/cpu/emit_dot.h"

#include <llvm/IR/Module.h>

#include <array>
#include <bit>

namespace tunesmith {
namespace {

using enum DType;
using llvm::Value;

struct Instruction {
  bool is_arm;
  std::array<DType, 3> types;  // Of the sums and the two factors.
  CpuFeatures needs;
  // LLVM's, for 128, 256 and 512 bits. One that takes only the factors leaves the addition to us.
  std::array<const char*, 3> names;
};

// The first that fits is the best.
constexpr Instruction kInstructions[] = {
    {false,
     {kI32, kU8, kI8},
     kByteDots,
     {"x86.avx512.vpdpbusd.128", "x86.avx512.vpdpbusd.256", "x86.avx512.vpdpbusd.512"}},
    {false,
     {kI32, kI16, kI16},
     kByteDots,
     {"x86.avx512.vpdpwssd.128", "x86.avx512.vpdpwssd.256", "x86.avx512.vpdpwssd.512"}},
    {false,
     {kI32, kI16, kI16},
     0,
     {"x86.sse2.pmadd.wd", "x86.avx2.pmadd.wd", "x86.avx512.pmaddw.d.512"}},
    {false,
     {kI16, kU8, kI8},
     0,
     {"x86.ssse3.pmadd.ub.sw.128", "x86.avx2.pmadd.ub.sw", "x86.avx512.pmaddubs.w.512"}},
    {false,
     {kF32, kBF16, kBF16},
     kBfloat16Dots,
     {"x86.avx512bf16.dpbf16ps.128", "x86.avx512bf16.dpbf16ps.256", "x86.avx512bf16.dpbf16ps.512"}},
    {true, {kI32, kU8, kI8}, kByteDots, {"aarch64.neon.usdot.v4i32.v16i8"}},
    {true, {kI32, kI8, kI8}, kSignedByteDots, {"aarch64.neon.sdot.v4i32.v16i8"}},
    {true, {kF32, kBF16, kBF16}, kBfloat16Dots, {"aarch64.neon.bfdot.v4f32.v8bf16"}},
};

// Null if there is none.
const char* InstructionFor(const Expr& dot, FeatureUse& features) {
  const auto bytes = static_cast<unsigned>(dot.lanes() * SizeOf(dot.dtype()));
  const unsigned widest = features.isa == Isa::kAvx512 ? 64 : features.isa == Isa::kAvx2 ? 32 : 16;
  if (!std::has_single_bit(bytes) || bytes < 16 || bytes > widest) return nullptr;
  const std::array types = {dot.dtype(), dot.arg(1).dtype(), dot.arg(2).dtype()};
  for (const Instruction& known : kInstructions) {
    if (known.is_arm == (features.isa == Isa::kNeon) && known.types == types &&
        (known.needs == 0 || features.TryToUse(static_cast<CpuFeature>(known.needs))))
      return known.names[std::countr_zero(bytes / 16)];
  }
  return nullptr;
}

Value* Call(llvm::IRBuilder<>& builder, const char* instruction, std::span<Value* const> args) {
  const std::string name = std::string("llvm.") + instruction;
  const llvm::Intrinsic::ID id = llvm::Function::lookupIntrinsicID(name);
  llvm::Type* sums = args[0]->getType();
  std::vector<llvm::Type*> overloads;
  if (llvm::Intrinsic::isOverloaded(id)) {
    overloads = {sums, name.ends_with("bf16")
                           ? args[1]->getType()->getWithNewType(builder.getBFloatTy())
                           : args[1]->getType()};
  }
  llvm::Function* function =
      llvm::Intrinsic::getDeclaration(builder.GetInsertBlock()->getModule(), id, overloads);
  std::vector<Value*> operands;
  for (Value* arg : args.last(function->arg_size()))
    operands.push_back(builder.CreateBitCast(arg, function->getArg(operands.size())->getType()));
  Value* result = builder.CreateCall(function, operands);
  return operands.size() == args.size() ? result : builder.CreateAdd(args[0], result);
}

// A lane's elements are taken out by shifts, which every processor has.
Value* Plainly(llvm::IRBuilder<>& builder, const Expr& dot, std::span<Value* const> args) {
  Check(!IsFloat(dot.dtype()), "a dot product of floats has no instruction");
  const int width = 8 * SizeOf(dot.dtype());
  const int bits = 8 * SizeOf(dot.arg(1).dtype());
  Value* sums = args[0];
  for (int done = bits; done <= width; done += bits) {
    const auto element = [&](int factor) {
      Value* top =
          builder.CreateShl(builder.CreateBitCast(args[factor], sums->getType()), width - done);
      return IsSigned(dot.arg(factor).dtype()) ? builder.CreateAShr(top, width - bits)
                                               : builder.CreateLShr(top, width - bits);
    };
    Value* first = element(1);
    sums = builder.CreateAdd(sums, builder.CreateMul(first, element(2)));
  }
  return sums;
}

}  // namespace

Value* EmitDot(llvm::IRBuilder<>& builder, FeatureUse& features, const Expr& dot,
               std::span<Value* const> args) {
  if (dot.op() == Op::kMatrixDot) {
    Check(features.isa == Isa::kNeon && features.TryToUse(kByteDots), "the target lacks I8MM");
    return Call(builder, "aarch64.neon.usmmla.v4i32.v16i8", args);
  }
  const char* instruction = InstructionFor(dot, features);
  return instruction != nullptr ? Call(builder, instruction, args) : Plainly(builder, dot, args);
}

}  // namespace tunesmith
