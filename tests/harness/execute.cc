#include "tests/harness/execute.h"

#include <algorithm>
#include <deque>

#include "compiler/jobs.h"
#include "compiler/library/library.h"
#include "compiler/targets.h"
#include "compiler/workload/evaluate.h"
#include "compiler/workload/test_data.h"
#include "measure/guarded_buffer.h"
#include "runtime/pool.h"
#include "scheduler/made_up_inputs.h"
#include "support/loaded_code.h"

namespace tunesmith {
namespace {

// 1 at each offset within the output's span that holds an element.
std::vector<int> ElementsOf(Operand output) {
  output.dtype = DType::kU8;
  const Stage mark = Map(output.shape, [](const Exprs&) { return Cast(DType::kU8, 1); });
  return Evaluate({.operands = {output}, .stages = {mark}}, {}).ToVector<int>();
}

}  // namespace

Target HostWithLanes(int lanes, int threads) {
  Target target = ResolveTarget("cpu");
  target.lanes = lanes;
  target.registers = lanes == 8 ? 16 : 32;
  target.threads = threads;
  return target;
}

std::vector<Tensor> RandomInputs(const Workload& workload, uint64_t seed) {
  std::vector<Tensor> inputs;
  for (const BufferDescription& buffer : DescribeTestData(workload)) {
    Tensor& tensor = inputs.emplace_back(buffer.dtype, Dims{buffer.elements});
    FillRandomly(buffer.dtype, tensor.data(), tensor.size(), buffer.low, buffer.high,
                 seed + inputs.size());
  }
  inputs.erase(inputs.begin());
  return inputs;
}

Tensor Execute(const Workload& workload, const Program& program, const Target& target,
               const std::vector<Tensor>& inputs, const Dims& sizes) {
  const Candidate candidate = BuildCandidate(program, target);
  runtime::Pool pool;
  Check(pool.Start(target.threads), "no threads");

  Tensor result(workload.operands[0].dtype, {AsInteger(SpanOf(workload.operands[0])).value()});
  std::deque<GuardedBuffer> buffers;
  std::vector<void*> arguments = {buffers.emplace_back(result.bytes().size()).data()};
  for (const Tensor& input : inputs) {
    arguments.push_back(buffers.emplace_back(input.bytes().size()).data());
    std::ranges::copy(input.bytes(), buffers.back().data());
    buffers.back().MakeReadOnly();
  }
  for (const PackingCode& packing : candidate.packings) {
    void* const pair[] = {buffers.emplace_back(packing.bytes).data(), arguments[packing.operand]};
    const LoadedCode pack(packing.code);
    pack(pool.Call(pair, nullptr, nullptr));
    arguments[packing.operand] = pair[0];
  }
  const LoadedCode kernel(candidate.kernel);
  const Expr scratch =
      Substitute(program.kernel.scratch_bytes, Bind(program.kernel.sizes, ToShape(sizes)));
  kernel(pool.Call(arguments.data(), sizes.data(),
                   buffers.emplace_back(AsInteger(scratch).value()).data()));
  Check(std::ranges::none_of(buffers, &GuardedBuffer::Underrun), "a kernel wrote before a buffer");

  const std::vector<int> is_element = ElementsOf(workload.operands[0]);
  for (size_t byte = 0; byte < result.bytes().size(); ++byte) {
    if (is_element[byte / SizeOf(result.dtype())] != 0) {
      result.data()[byte] = buffers[0].data()[byte];
    } else {
      Check(buffers[0].data()[byte] == '\xff', "a kernel wrote into a gap");
    }
  }
  return result;
}

std::vector<Tensor> RunModel(const Model& model) {
  Target target = ResolveTarget("cpu");
  target.threads = 2;
  const TemporaryFolder folder;
  WriteLibrary(model, target, ChooseSchedules(model, target, {}), {folder.path() / "model.so"});
  LoadedLibrary library(folder.path() / "model.so", target.threads);
  library.SetInputs(MakeUpInputs(library.inputs(), [](const auto&) { return true; }));
  library.Run();
  return library.Outputs();
}

}  // namespace tunesmith
