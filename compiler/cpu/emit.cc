#include "compiler/cpu/emit.h"

#include <llvm/IR/Module.h>

#include <cstddef>

#include "compiler/cpu/emit_expr.h"
#include "runtime/kernel.h"

namespace tunesmith {
namespace {

using llvm::Value;
using runtime::KernelCall;

// Translates statements into one function: the kernel's entry, or the task of a parallel region.
class FunctionEmitter {
 public:
  FunctionEmitter(const Kernel& kernel, FeatureUse& features, llvm::Module& module)
      : kernel_(kernel),
        features_(features),
        module_(module),
        builder_(module.getContext()),
        exprs_(builder_, features) {}

  // A task has a variable for its index, and may have one for its thread.
  llvm::Function* Emit(const Block& body, const Expr& task = {}, const Expr& worker = {}) {
    std::vector<llvm::Type*> parameters = {builder_.getPtrTy()};
    if (task.defined()) parameters.push_back(builder_.getInt64Ty());
    function_ = llvm::Function::Create(
        llvm::FunctionType::get(builder_.getVoidTy(), parameters, false),
        task.defined() ? llvm::Function::InternalLinkage : llvm::Function::ExternalLinkage,
        task.defined() ? "task" : kEntryName, module_);
    builder_.SetInsertPoint(llvm::BasicBlock::Create(module_.getContext(), "entry", function_));
    if (task.defined()) exprs_.Bind(task, function_->getArg(1));
    if (worker.defined())
      exprs_.Bind(worker, Element(builder_.getInt64Ty(), function_->getArg(0),
                                  offsetof(KernelCall, worker) / sizeof(int64_t)));
    UnpackCall();
    EmitBlock(body);
    builder_.CreateRetVoid();
    return function_;
  }

  void operator()(const For& s) {
    Value* begin = exprs_.Emit(s.begin);
    Value* end = exprs_.Emit(s.end);
    llvm::BasicBlock* before = builder_.GetInsertBlock();
    llvm::BasicBlock* body = exprs_.NewBlock("loop");
    llvm::BasicBlock* after = exprs_.NewBlock("after_loop");
    builder_.CreateCondBr(builder_.CreateICmpSLT(begin, end), body, after);

    builder_.SetInsertPoint(body);
    llvm::PHINode* index = builder_.CreatePHI(builder_.getInt64Ty(), 2, s.variable->name);
    index->addIncoming(begin, before);
    exprs_.Bind(s.variable, index);
    EmitBlock(s.body);
    Value* next = builder_.CreateNSWAdd(index, builder_.getInt64(1));
    index->addIncoming(next, builder_.GetInsertBlock());
    builder_.CreateCondBr(builder_.CreateICmpNE(next, end), body, after);
    builder_.SetInsertPoint(after);
  }

  void operator()(const Parallel& s) {
    llvm::Function* task =
        FunctionEmitter(kernel_, features_, module_).Emit(s.body, s.variable, s.worker);
    llvm::Type* pointer = builder_.getPtrTy();
    auto* type = llvm::FunctionType::get(
        builder_.getVoidTy(), {pointer, pointer, builder_.getInt64Ty(), builder_.getInt64Ty()},
        false);
    builder_.CreateCall(
        type, Field(offsetof(KernelCall, parallel)),
        {function_->getArg(0), task, exprs_.Emit(s.count), builder_.getInt64(s.workers)});
  }

  void operator()(const Launch&) { Bug("a launch on a CPU"); }
  void operator()(const Barrier&) {
    builder_.CreateFence(llvm::AtomicOrdering::SequentiallyConsistent,
                         llvm::SyncScope::SingleThread);
  }
  void operator()(const Exchange&) { Bug("an exchange on a CPU"); }
  void operator()(const Mma&) { Bug("a tensor core on a CPU"); }
  void operator()(const LoadMatrices&) { Bug("shared memory on a CPU"); }
  void operator()(const AwaitWrites&) { Bug("an asynchronous write on a CPU"); }
  void operator()(const Arrive&) { Bug("an arrival on a CPU"); }

  void operator()(const If& s) {
    llvm::BasicBlock* then = exprs_.NewBlock("then");
    llvm::BasicBlock* otherwise = exprs_.NewBlock("else");
    llvm::BasicBlock* after = exprs_.NewBlock("after_if");
    builder_.CreateCondBr(exprs_.Emit(s.condition), then, otherwise);
    for (const auto& [start, block] : {std::pair(then, &s.then), {otherwise, &s.otherwise}}) {
      builder_.SetInsertPoint(start);
      EmitBlock(*block);
      builder_.CreateBr(after);
    }
    builder_.SetInsertPoint(after);
  }

  void operator()(const Let& s) {
    if (!s.assignable) return exprs_.Bind(s.variable, exprs_.Emit(s.value));
    // Only slots in the entry block are promoted to registers.
    llvm::IRBuilder<> entry(&function_->getEntryBlock(), function_->getEntryBlock().begin());
    exprs_.Bind(s.variable,
                entry.CreateAlloca(exprs_.TypeOf(s.variable.type()), nullptr, s.variable->name));
    (*this)(Assign{s.variable, s.value});
  }

  void operator()(const Assign& s) {
    builder_.CreateStore(exprs_.Emit(s.value), exprs_.SlotOf(s.variable));
  }

  void operator()(const Write& s) { exprs_.EmitStore(s.buffer, s.index, s.value); }

  void operator()(const Prefetch& s) {
    constexpr int kForReading = 0;
    constexpr int kData = 1;
    const int locality = s.into == Prefetch::Into::kNearestCache ? 3 : 2;
    Value* address = exprs_.EmitAddress(s.buffer, s.index);
    builder_.CreateIntrinsic(builder_.getVoidTy(), llvm::Intrinsic::prefetch,
                             {address, builder_.getInt32(kForReading), builder_.getInt32(locality),
                              builder_.getInt32(kData)});
  }

 private:
  void EmitBlock(const Block& block) {
    for (const Statement& statement : block) statement.Visit(*this);
  }

  Value* Element(llvm::Type* type, Value* array, size_t index) {
    return builder_.CreateLoad(type, builder_.CreateConstGEP1_64(type, array, index));
  }

  Value* Field(size_t offset) {
    return Element(builder_.getPtrTy(), function_->getArg(0), offset / sizeof(void*));
  }

  void UnpackCall() {
    for (size_t index = 0; index < kernel_.sizes.size(); ++index) {
      exprs_.Bind(kernel_.sizes[index],
                  Element(builder_.getInt64Ty(), Field(offsetof(KernelCall, sizes)), index));
    }
    for (size_t index = 0; index < kernel_.buffers.size(); ++index) {
      const KernelBuffer& buffer = kernel_.buffers[index];
      const bool is_scratch = buffer.space == KernelBuffer::Space::kScratch;
      Value* start =
          is_scratch ? builder_.CreatePtrAdd(Field(offsetof(KernelCall, scratch)),
                                             exprs_.Emit(buffer.offset))
                     : Element(builder_.getPtrTy(), Field(offsetof(KernelCall, buffers)), index);
      exprs_.AddBuffer({buffer.dtype, start, !is_scratch && index > 0});
    }
  }

  const Kernel& kernel_;
  FeatureUse& features_;
  llvm::Module& module_;
  llvm::IRBuilder<> builder_;
  ExprEmitter exprs_;
  llvm::Function* function_ = nullptr;
};

}  // namespace

CpuFeatures EmitKernel(const Kernel& kernel, Isa isa, CpuFeatures offered, llvm::Module& module) {
  FeatureUse features{isa, offered};
  FunctionEmitter(kernel, features, module).Emit(kernel.body);
  return features.used;
}

}  // namespace tunesmith
