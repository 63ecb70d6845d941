#include "compiler/cpu/codegen.h"

#include <llvm/Analysis/LoopInfo.h>
#include <llvm/CodeGen/Passes.h>
#include <llvm/Config/llvm-config.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/Verifier.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Passes/PassBuilder.h>
#include <llvm/Target/TargetMachine.h>

#include "compiler/cpu/architecture.h"
#include "compiler/cpu/emit.h"
#include "compiler/cpu/relocate.h"

namespace tunesmith {
namespace {

// Schedules have already tiled, unrolled and vectorised. O3 takes twice as long for the same speed.
constexpr char kPipeline[] =
    "function(sroa,early-cse,instcombine<no-verify-fixpoint>,simplifycfg,loop-mssa(licm),early-"
    "cse)";

std::unique_ptr<llvm::TargetMachine> MakeMachine(const Architecture& architecture) {
  return std::unique_ptr<llvm::TargetMachine>(architecture.backend->createTargetMachine(
      architecture.triple, architecture.baseline_cpu, "", llvm::TargetOptions(), llvm::Reloc::PIC_,
      llvm::CodeModel::Small, llvm::CodeGenOptLevel::Default));
}

// Tiles order their instructions to fit the registers, and x86 cores reorder them as they run.
// LLVM's scheduler would start loads early, and spill sums to make room.
class UnscheduledPasses final : public llvm::legacy::PassManager {
 public:
  void add(llvm::Pass* pass) override {
    std::unique_ptr<llvm::Pass> owned(pass);
    if (pass->getPassID() != &llvm::MachineSchedulerID) PassManager::add(owned.release());
  }
};

// The instruction set and the features that the kernel asked for decide which instructions appear,
// so that the runtime's check of the CPU is exact. The target's name only tunes their order.
void SetAttributes(llvm::Function& function, const Target& target, CpuFeatures used) {
  if (used != 0) function.addFnAttr("target-features", FeatureString(target.isa, used));
  function.addFnAttr(llvm::Attribute::NoUnwind);
  function.addFnAttr("tune-cpu", CpuName(target));
  function.addFnAttr("prefer-vector-width", "512");
  function.addFnAttr("no-builtins");
  function.addFnAttr("no-jump-tables", "true");
  function.setAlignment(llvm::Align(64));
  function.setDSOLocal(true);
}

// LLVM's strength reduction tries each way to regroup the terms of an inner loop's addresses, those
// of the outer loops too, which can take most of a compilation. A frozen value is one term to it.
void FreezeInvariants(const llvm::Loop& loop) {
  llvm::BasicBlock* before = loop.getLoopPredecessor();
  if (before == nullptr) return;
  llvm::DenseMap<llvm::Value*, llvm::Value*> frozen;
  const auto freeze = [&](llvm::Use& use) {
    auto* made = llvm::dyn_cast<llvm::Instruction>(use.get());
    if (made == nullptr || loop.contains(made) || !made->getType()->isIntOrPtrTy()) return;
    llvm::Value*& copy = frozen[made];
    if (copy == nullptr)
      copy = new llvm::FreezeInst(made, "", before->getTerminator()->getIterator());
    use.set(copy);
  };
  for (llvm::BasicBlock* block : loop.blocks()) {
    for (llvm::Instruction& user : *block) {
      if (!llvm::isa<llvm::PHINode>(user)) llvm::for_each(user.operands(), freeze);
    }
  }
}

void Optimize(llvm::Module& module, llvm::TargetMachine& machine) {
  llvm::LoopAnalysisManager loops;
  llvm::FunctionAnalysisManager functions;
  llvm::CGSCCAnalysisManager call_graphs;
  llvm::ModuleAnalysisManager modules;
  llvm::PassBuilder builder(&machine);
  builder.registerModuleAnalyses(modules);
  builder.registerCGSCCAnalyses(call_graphs);
  builder.registerFunctionAnalyses(functions);
  builder.registerLoopAnalyses(loops);
  builder.crossRegisterProxies(loops, functions, call_graphs, modules);
  llvm::ModulePassManager passes;
  llvm::cantFail(builder.parsePassPipeline(passes, kPipeline));
  passes.run(module, modules);
  for (llvm::Function& function : module) {
    if (function.isDeclaration()) continue;
    const llvm::LoopInfo& nest = functions.getResult<llvm::LoopAnalysis>(function);
    for (const llvm::Loop* loop : nest.getLoopsInPreorder()) {
      if (loop->isInnermost()) FreezeInvariants(*loop);
    }
  }
}

}  // namespace

MachineCode GenerateCode(const Kernel& kernel, const Target& target, std::string* listing) {
  Verify(kernel);
  const std::unique_ptr<llvm::TargetMachine> machine = MakeMachine(ArchitectureOf(target.isa));
  llvm::LLVMContext context;
  context.setDiscardValueNames(listing == nullptr);
  llvm::Module module("kernel", context);
  module.setTargetTriple(machine->getTargetTriple().str());
  module.setDataLayout(machine->createDataLayout());
  const CpuFeatures used = EmitKernel(kernel, target.isa, target.features, module);
  for (llvm::Function& function : module) {
    if (!function.isDeclaration()) SetAttributes(function, target, used);
  }

  // On a malformed module LLVM would end the process.
  std::string complaints;
  llvm::raw_string_ostream complaint_stream(complaints);
  if (llvm::verifyModule(module, &complaint_stream)) Bug("LLVM rejects a kernel: " + complaints);
  Optimize(module, *machine);
  if (listing != nullptr) llvm::raw_string_ostream(*listing) << module;

  llvm::SmallString<0> object;
  llvm::raw_svector_ostream object_stream(object);
  llvm::legacy::PassManager scheduled;
  UnscheduledPasses unscheduled;
  llvm::legacy::PassManager& backend = target.isa == Isa::kNeon ? scheduled : unscheduled;
  machine->addPassesToEmitFile(backend, object_stream, nullptr, llvm::CodeGenFileType::ObjectFile);
  backend.run(module);

  MachineCode code = Relocate(object.str(), kEntryName);
  code.scratch_bytes = AsInteger(kernel.scratch_bytes).value_or(0);
  code.features = used;
  return code;
}

std::string LlvmVersion() { return LLVM_VERSION_STRING; }

}  // namespace tunesmith
