#pragma once

#include <llvm/IR/IRBuilder.h>

#include <unordered_map>
#include <vector>

#include "compiler/expr/expr.h"
#include "support/isa.h"

namespace tunesmith {

// The features that a kernel may use, and those that it has.
struct FeatureUse {
  Isa isa;
  CpuFeatures offered = 0;
  CpuFeatures used = 0;

  // If this returns true, the kernel runs only where the feature is.
  bool TryToUse(CpuFeature feature) {
    used |= offered & feature;
    return (offered & feature) != 0;
  }
};

// Translates expressions to LLVM instructions within one function.
class ExprEmitter {
 public:
  ExprEmitter(llvm::IRBuilder<>& builder, FeatureUse& features)
      : builder_(builder), features_(features) {}

  struct Buffer {
    DType dtype;
    llvm::Value* pointer;
    bool is_input;  // The kernel never writes it.
  };
  void AddBuffer(const Buffer& buffer) { buffers_.push_back(buffer); }

  // An assignable variable is bound to its stack slot, and any other to its value.
  void Bind(const Expr& variable, llvm::Value* value) { variables_[variable.get()] = value; }
  llvm::Value* SlotOf(const Expr& variable) const { return variables_.at(variable.get()); }

  llvm::Value* Emit(const Expr& e);
  void EmitStore(int buffer, const Expr& index, const Expr& value);
  llvm::Value* EmitAddress(int buffer, const Expr& index);

  llvm::Type* TypeOf(Type type);
  llvm::BasicBlock* NewBlock(const char* name);

 private:
  llvm::Value* Shared(const Expr& e);
  llvm::Value* Translate(const Expr& e);
  llvm::Value* FloatOperation(Op op, const std::vector<llvm::Value*>& args);
  llvm::Value* IntegerOperation(Op op, bool is_signed, const std::vector<llvm::Value*>& args);
  llvm::Value* Divide(Op op, bool is_signed, llvm::Value* a, llvm::Value* b);
  llvm::Value* Convert(llvm::Value* value, Type from, Type to);
  llvm::Value* AddPairInPlace(const Expr& fma, const std::vector<llvm::Value*>& args);
  llvm::Value* ConvertHalf(const Expr& cast);
  llvm::Value* TranslateLoad(const Expr& load);
  llvm::Value* LoadPattern(const Expr& load);
  llvm::Value* LoadLanes(const Expr& load, const std::vector<llvm::Value*>& addresses);
  llvm::Value* AddressOf(int buffer, const Expr& index);
  std::vector<llvm::Value*> AddressesOf(int buffer, const Expr& index);

  llvm::IRBuilder<>& builder_;
  FeatureUse& features_;
  std::vector<Buffer> buffers_;
  std::unordered_map<const ExprNode*, llvm::Value*> variables_;
  // What the current statement has computed. Holding each expression keeps its address unique.
  std::unordered_map<const ExprNode*, std::pair<Expr, llvm::Value*>> shared_;
};

}  // namespace tunesmith
