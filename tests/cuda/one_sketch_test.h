#pragma once

#include "compiler/library/library.h"
#include "measure/loaded_library.h"
#include "support/accuracy.h"
#include "tests/cuda/gpu_test.h"
#include "tests/harness/draw_models.h"

namespace tunesmith {

// For the tests of one sketch, at fixed sizes and at open ones.
class OneSketchTest : public GpuTest {
 protected:
  explicit OneSketchTest(std::string sketch) : sketch_(std::move(sketch)) {}

  // A random schedule, but for the decisions given. Variants by size all take those.
  Schedule Sample(const ScheduleSpace& space, Random& random,
                  const std::map<std::string, int64_t>& given) const {
    Schedule schedule;
    while (schedule.sketch != sketch_) schedule = space.Sample(random);
    for (auto& [name, value] : schedule.decisions) {
      const auto found = given.find(name.substr(name.find('.') + 1));
      if (found != given.end()) value = found->second;
    }
    return *space.Adapt(schedule);
  }

  void ExpectRight(const Workload& workload, Random& random,
                   const std::map<std::string, int64_t>& given) {
    const ScheduleSpace space(workload, target);
    if (!space.Adapt({sketch_}))
      throw std::runtime_error("the sketch does not fit " + workload.key);
    const Schedule schedule = Sample(space, random, given);
    const Measurement result = measurer.Measure(JobFor(workload, space.Lower(schedule)));
    if (result.outcome != Outcome::kOk)
      throw std::runtime_error(workload.key + "\n" + ToString(schedule) + "\n" + result.cause);
  }

  // Holds a library to the CPU's, for each list of inputs.
  void ExpectLikeCpu(const Model& model, const std::map<std::string, int64_t>& given,
                     const std::vector<std::vector<Tensor>>& calls) const {
    const TemporaryFolder folder;
    const Target cpu = ResolveTarget("cpu");
    std::vector<ChosenSchedule> on_cpu;
    std::vector<ChosenSchedule> on_gpu;
    std::string sampled;
    Random random;
    for (const Task& task : model.tasks) {
      on_cpu.push_back({*ScheduleSpace(task.workload, cpu).Adapt({"stages"})});
      const ScheduleSpace space(task.workload, target);
      const bool fits = space.Adapt({sketch_}).has_value();
      on_gpu.push_back({fits ? Sample(space, random, given) : space.fallback()});
      if (fits) sampled += ToString(on_gpu.back().schedule);
    }
    ASSERT_NE(sampled, "");
    WriteLibrary(model, cpu, on_cpu, {folder.path() / "cpu.so"});
    WriteLibrary(model, target, on_gpu, {folder.path() / "gpu.so"});
    LoadedLibrary expected(folder.path() / "cpu.so", 1);
    LoadedLibrary actual(folder.path() / "gpu.so", 1);
    for (size_t call = 0; call < calls.size(); ++call) {
      for (LoadedLibrary* library : {&expected, &actual}) {
        library->SetInputs(calls[call]);
        library->Run();
      }
      EXPECT_EQ(Compare(actual.Outputs()[0], expected.Outputs()[0]).mismatch, std::nullopt)
          << "call " << call << " under " << sampled;
    }
  }

  void ExpectFallback(const Workload& workload) const {
    for (const char* name : {"sm_75", "sm_80", "sm_90"}) {
      const Target gpu = ResolveTarget(name);
      const ScheduleSpace space(workload, gpu);
      SCOPED_TRACE(gpu.name + ": " + ToString(space.fallback()));
      EXPECT_EQ(space.fallback().sketch, sketch_);
      EXPECT_EQ(GenerateKernel(space.Lower(space.fallback()).kernel, gpu).spilled_bytes, 0);
    }
  }

  static Tensor RandomTensor(const Dims& dims, double reach = 1, DType dtype = DType::kF32) {
    Tensor tensor(dtype, dims);
    FillRandomly(dtype, tensor.data(), tensor.size(), -reach, reach, tensor.size() + dims.size());
    return tensor;
  }

 private:
  std::string sketch_;
};

}  // namespace tunesmith
