#include "compiler/tiles/program.h"

#include <algorithm>

#include "compiler/loops/inline.h"
#include "compiler/tiles/blocking.h"
#include "compiler/workload/nest.h"

namespace tunesmith {
namespace {

std::vector<KernelBuffer> ArgumentsOf(const Workload& workload) {
  std::vector<KernelBuffer> arguments;
  for (int index = 0; index < ArgumentCount(workload); ++index) {
    const Operand& operand = workload.operands[index];
    arguments.push_back({.dtype = operand.dtype, .alignment = operand.alignment});
  }
  return arguments;
}

Expr WideReduction(LoopBuilder& loops, const Nest& nest, const Bindings& point) {
  const DType wide = IsFloat(nest.term.dtype()) ? DType::kF64 : nest.term.dtype();
  const Expr total = loops.Assignable("total", Identity(nest.reducer, {wide}));
  loops.For(nest.reduced, [&](const Bindings& within) {
    loops.Assign(total,
                 Combine(nest.reducer, total, Cast(wide, Substitute(nest.term, point + within))));
  });
  return Cast(nest.term.dtype(), total);
}

}  // namespace

ProgramBuilder::ProgramBuilder(const Workload& workload, Temporaries temporaries)
    : workload_(workload), loops_(ArgumentsOf(workload), workload.sizes) {
  if (temporaries == Temporaries::kNone) return;
  for (size_t index = ArgumentCount(workload); index < workload.operands.size(); ++index) {
    loops_.Scratch(workload.operands[index].dtype, SpanOf(workload.operands[index]));
  }
}

int ProgramBuilder::Pack(int operand, const Expr& elements,
                         const std::function<void(LoopBuilder&, int, int)>& fill,
                         std::optional<DType> other_type) {
  const DType dtype = other_type.value_or(workload_.operands[operand].dtype);
  if (!PacksAtCompileTime(workload_, operand)) {
    const int packed = loops_.Scratch(dtype, elements);
    std::ranges::move(loops_.Collect([&] { fill(loops_, operand, packed); }),
                      std::back_inserter(preparation_));
    return packed;
  }
  LoopBuilder packer({{dtype}, {workload_.operands[operand].dtype}}, {});
  fill(packer, 1, 0);
  Adopt({operand, AsInteger(elements).value() * SizeOf(dtype), std::move(packer).Finish()});
  return operand;
}

void ProgramBuilder::Adopt(Packing packing) {
  loops_.Retype(packing.operand, packing.kernel.buffers[0].dtype);
  packings_.push_back(std::move(packing));
}

Program ProgramBuilder::Finish() && {
  Program program{std::move(loops_).Finish(), std::move(packings_), preparation_.size()};
  program.kernel.body.insert(program.kernel.body.begin(), preparation_.begin(), preparation_.end());
  return program;
}

Kernel LowerReference(const Workload& workload, int threads) {
  ProgramBuilder program(workload);
  LoopBuilder& loops = program.loops();
  for (const Stage& stage : workload.stages) {
    const Nest nest = Flatten(workload, stage);
    const Exprs extents = ExtentsOf(nest.spatial);
    loops.ParallelFor("element", Product(extents), int64_t{4} * threads, [&](const Expr& element) {
      Bindings point = PointAt(nest.spatial, element);
      if (nest.reducer != Reducer::kNone)
        point.emplace_back(nest.total, WideReduction(loops, nest, point));
      loops.Store(nest.operand, Substitute(nest.at[0], point), Substitute(nest.value, point));
    });
  }
  return Repeated(std::move(program).Finish().kernel, workload.steps);
}

}  // namespace tunesmith
