// Single kernels beside oneDNN's, in float32 on one thread with warm caches. `of_peak` is the share
// of the measured FMA peak, with a direct convolution's arithmetic. Kernels have their fallback
// schedules.
//
//   OMP_NUM_THREADS=1 build/bin/kernels --benchmark_repetitions=9
//   --benchmark_enable_random_interleaving

#include <benchmark/benchmark.h>

#include <dnnl.hpp>

#include "benchmarks/layers.h"
#include "compiler/choose_schedules.h"
#include "compiler/library/library.h"
#include "compiler/targets.h"
#include "measure/loaded_library.h"
#include "scheduler/roofline.h"

namespace tunesmith {
namespace {

std::function<void()> ByTunesmith(const Layer& layer) {
  const Model model = ModelOf(layer);
  const Target target = ResolveTarget("cpu");
  const TemporaryFolder folder;
  WriteLibrary(model, target, ChooseSchedules(model, target, {}), {folder.path() / "model.so"});
  const auto library = std::make_shared<LoadedLibrary>(folder.path() / "model.so", 1);
  library->SetInputs({Noise(layer.Image())});
  return [library] { library->Run(); };
}

// With the layouts that it likes best.
std::function<void()> ByOneDnn(const Layer& layer) {
  using dnnl::memory;
  const dnnl::engine engine(dnnl::engine::kind::cpu, 0);
  const auto any = [](const Dims& dims) {
    return memory::desc(dims, memory::data_type::f32, memory::format_tag::any);
  };
  const Dims pads(2, layer.taps / 2);
  const Dims weights = layer.groups == 1
                           ? layer.Weights()
                           : Dims{layer.groups, layer.filters / layer.groups,
                                  layer.channels / layer.groups, layer.taps, layer.taps};
  const dnnl::convolution_forward::primitive_desc plan(
      {dnnl::prop_kind::forward_inference, dnnl::algorithm::convolution_auto,
       any({1, layer.channels, layer.height, layer.width}), any(weights),
       any({1, layer.filters, layer.Output(layer.height), layer.Output(layer.width)}),
       Dims(2, layer.stride), pads, pads},
      engine);
  std::unordered_map<int, memory> buffers = {{DNNL_ARG_SRC, {plan.src_desc(), engine}},
                                             {DNNL_ARG_WEIGHTS, {plan.weights_desc(), engine}},
                                             {DNNL_ARG_DST, {plan.dst_desc(), engine}}};
  for (const auto& [role, buffer] : buffers)
    FillRandomly(DType::kF32, buffer.get_data_handle(),
                 static_cast<int64_t>(buffer.get_desc().get_size() / 4), -1, 1, 0);
  return [convolution = dnnl::convolution_forward(plan), stream = dnnl::stream(engine),
          buffers]() mutable {
    convolution.execute(stream, buffers);
    stream.wait();
  };
}

void Register(const Layer& layer, const char* engine, const std::function<void()>& run,
              const Roofline& roofline) {
  benchmark::RegisterBenchmark(
      fmt::format("{}/{}", layer.name, engine).c_str(),
      [=](benchmark::State& state) {
        while (state.KeepRunning()) run();
        const auto rate = [](double amount) {
          return benchmark::Counter(amount, benchmark::Counter::kIsIterationInvariantRate);
        };
        state.counters["flops"] = rate(layer.Flops());
        state.counters["of_peak"] = rate(layer.Flops() / roofline.flops_per_second);
      })
      ->Unit(benchmark::kMicrosecond)
      ->UseRealTime();
}

}  // namespace
}  // namespace tunesmith

int main(int argc, char** argv) try {
  using namespace tunesmith;
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 2;
  const char* threads = std::getenv("OMP_NUM_THREADS");
  if (threads == nullptr || std::string_view(threads) != "1")
    Refuse("set OMP_NUM_THREADS=1, so that oneDNN has one thread too");
  const Roofline roofline = MeasureRoofline(1, INT64_MAX);
  benchmark::AddCustomContext("FMA peak",
                              fmt::format("{:.0f} GFLOP/s", roofline.flops_per_second / 1e9));
  benchmark::AddCustomContext("Memory",
                              fmt::format("{:.1f} GB/s", roofline.bytes_per_second / 1e9));
  for (const Layer& layer : kLayers) {
    Register(layer, "tunesmith", ByTunesmith(layer), roofline);
    Register(layer, "onednn", ByOneDnn(layer), roofline);
  }
  benchmark::RunSpecifiedBenchmarks();
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}
