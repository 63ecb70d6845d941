#include "compiler/library/library.h"

#include <map>
#include <tuple>

#include "compiler/backend.h"
#include "compiler/cpu/codegen.h"
#include "compiler/graph/extract.h"
#include "compiler/jobs.h"
#include "compiler/library/interface.h"
#include "compiler/library/link.h"
#include "compiler/library/object_file.h"
#include "compiler/library/plan_model.h"
#include "compiler/routines/gpu_routines.h"
#include "compiler/targets.h"
#include "runtime/hardware.h"
#include "runtime/pool.h"
#include "support/arithmetic.h"
#include "support/interrupt.h"
#include "support/loaded_code.h"
#include "support/parallel.h"

namespace tunesmith {
namespace {

std::string StemOf(size_t index) { return fmt::format("kernel-{:03}", index); }

CompiledTask CompileKernel(const Kernel& kernel, const std::string& title, const Target& target,
                           const IrDump& dump, size_t index) {
  dump.Write(StemOf(index) + ".loops.txt", [&] { return title + "\n" + ToString(kernel); });
  std::string listing;
  CompiledTask task{{GenerateKernel(kernel, target, dump.folder ? &listing : nullptr)},
                    kernel.scratch_bytes};
  dump.Write(StemOf(index) + BackendOf(target).listing_extension, [&] { return listing; });
  return task;
}

CompiledTask Compile(const Workload& workload, const Schedule& schedule, const Target& target,
                     const IrDump& dump, size_t index) {
  const Program program = ScheduleSpace(workload, target).Lower(schedule);
  dump.Write(StemOf(index) + ".workload.txt", [&] { return ToString(workload); });
  CompiledTask task = CompileKernel(program.kernel, ToString(schedule), target, dump, index);
  for (const Packing& packing : program.packings) {
    task.code.packings.push_back(
        {packing.operand, packing.bytes, GenerateCode(packing.kernel, ResolveTarget("cpu"))});
  }
  return task;
}

// A dump shows each kernel being compiled, so it takes none from earlier libraries.
std::vector<CompiledTask> CompileAll(const Model& model, const Target& target,
                                     const std::vector<ChosenSchedule>& schedules,
                                     const LibraryOptions& options) {
  CompiledTasks none;
  CompiledTasks& known =
      options.compiled != nullptr && !options.dump.folder ? *options.compiled : none;
  known.resize(model.tasks.size());
  std::vector<CompiledTask> tasks(model.tasks.size());
  ForEachInParallel(tasks.size(), runtime::UsableCores(), [&](size_t index) {
    const Schedule& schedule = schedules[index].schedule;
    if (!known[index].contains(schedule)) {
      known[index].emplace(
          schedule, Compile(model.tasks[index].workload, schedule, target, options.dump, index));
    }
    tasks[index] = known[index].at(schedule);
  });
  return tasks;
}

// The routines that a GPU runs as kernels. Those with the same code share it.
class RoutineKernels {
 public:
  RoutineKernels(const Model& model, const Target& target) : first_(model.tasks.size()) {
    if (target.gpu) Collect(model.graph);
  }

  void Compile(const Target& target, const IrDump& dump,
               std::vector<CompiledTask>& compiled) const {
    compiled.resize(first_ + kernels_.size());
    ForEachInParallel(kernels_.size(), runtime::UsableCores(), [&](size_t index) {
      compiled[first_ + index] =
          CompileKernel(kernels_[index], "routine", target, dump, first_ + index);
    });
  }

  const std::unordered_map<const Node*, int>& numbers() const { return numbers_; }

 private:
  void Collect(const Graph& graph) {
    for (const Node& node : graph.nodes) {
      for (const Graph& body : node.bodies()) Collect(body);
      std::optional<Kernel> kernel = GpuKernelFor(node);
      if (!kernel) continue;
      const auto [entry, is_new] = number_of_text_.emplace(
          ToString(KeyOf(node)) + ToString(node.sizes), first_ + kernels_.size());
      if (is_new) kernels_.push_back(std::move(*kernel));
      numbers_[&node] = entry->second;
    }
  }

  size_t first_;
  std::vector<Kernel> kernels_;
  std::map<std::string, int> number_of_text_;
  std::unordered_map<const Node*, int> numbers_;
};

// Streams each constant into the object once for each order that it is read in.
class WeightWriter {
 public:
  WeightWriter(ObjectFile& object, const std::vector<CompiledTask>& tasks)
      : object_(object), tasks_(tasks) {
    if (!pool_.Start(runtime::UsableCores())) Fail(Status::kUnavailable, "cannot start threads");
  }

  PlacedWeights Place(const Tensor& constant, int task, int operand) {
    ThrowIfInterrupted();
    const PackingCode* packing = task < 0 ? nullptr : FindPacking(tasks_[task].code, operand);
    const auto [entry, is_new] = placed_.try_emplace({constant.data(), packing});
    if (is_new) {
      const std::string_view bytes =
          packing != nullptr ? Pack(constant, *packing) : constant.bytes();
      entry->second = {object_.AddWeights(bytes), std::ssize(bytes)};
    }
    return entry->second;
  }

 private:
  static const PackingCode* FindPacking(const Candidate& code, int operand) {
    const auto found = std::ranges::find(code.packings, operand, &PackingCode::operand);
    return found == code.packings.end() ? nullptr : &*found;
  }

  std::string_view Pack(const Tensor& constant, const PackingCode& packing) {
    if (!packed_.Reserve(packing.bytes)) throw std::bad_alloc();
    void* const buffers[] = {packed_.data(), const_cast<char*>(constant.data())};
    const LoadedCode code(packing.code);
    code(pool_.Call(buffers, nullptr, nullptr));
    return {packed_.data(), static_cast<size_t>(packing.bytes)};
  }

  ObjectFile& object_;
  const std::vector<CompiledTask>& tasks_;
  runtime::Pool pool_;
  runtime::Pages packed_;
  std::map<std::pair<const char*, const PackingCode*>, PlacedWeights> placed_;
};

void WriteObject(const Path& path, const Model& model, const Target& target,
                 const std::vector<CompiledTask>& tasks, const RoutineKernels& routines,
                 const std::string& prefix) {
  std::string code;
  PlacedKernels kernels{.of_routines = routines.numbers()};
  for (const CompiledTask& task : tasks) {
    code.resize(
        RoundUp(std::ssize(code), target.isa == Isa::kNeon ? kCodeAlignment : runtime::kAlignment));
    kernels.all.push_back(
        {std::ssize(code) + task.code.kernel.entry, task.scratch_bytes, task.code.kernel.features});
    code += task.code.kernel.bytes;
  }
  ObjectFile object(path, target.isa);
  WeightWriter weights(object, tasks);
  const std::string plan =
      PlanModel(model, target, kernels, std::bind_front(&WeightWriter::Place, &weights),
                Signature(model, target, prefix));
  object.Finish(code, plan);
}

}  // namespace

void WriteLibrary(const Model& model, const Target& target,
                  const std::vector<ChosenSchedule>& schedules, const LibraryOptions& options) {
  CheckPrefix(options.prefix);
  ExpectRuntimeFor(target);
  BackendOf(target).expect_tools(target);
  PendingFile library(options.path);
  PendingFile header(HeaderPath(options.path));
  header.Append(Header(model.graph, target, options.prefix));

  std::vector<CompiledTask> tasks = CompileAll(model, target, schedules, options);
  const RoutineKernels routines(model, target);
  routines.Compile(target, options.dump, tasks);
  const TemporaryFolder work;
  WriteObject(work.path() / "model.o", model, target, tasks, routines, options.prefix);
  LinkLibrary(work.path() / "model.o", target, options.prefix, library.temporary_path());
  ThrowIfInterrupted();
  library.Commit();
  header.Commit();
}

Path HeaderPath(Path library) { return library.replace_extension(".h"); }

}  // namespace tunesmith
