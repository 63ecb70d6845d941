// Tunes single layers on the first GPU, and prints them beside cuBLAS and cuDNN.
//
//   gpu-kernels [SECONDS [NAME]]    tunes each layer whose name has NAME in it for so long

#include "benchmarks/gpu_peers.h"
#include "compiler/cuda/nvrtc.h"
#include "compiler/jobs.h"
#include "compiler/targets.h"
#include "measure/local_measurer.h"
#include "runtime/hardware.h"
#include "scheduler/scheduler.h"
#include "support/text.h"
#include "tunedb/sqlite_store.h"

namespace tunesmith {
namespace {

constexpr Layer kLargeProduct = {"dense_4096x1024x4096", 4096, 1, 1024, 4096};

class Comparison {
 public:
  explicit Comparison(double seconds) : seconds_(seconds) {
    ExpectOfGpu(gpu_.Open(0) && gpu_.Enter());
    bench_.emplace(gpu_);
    fmt::print(
        "{}, {}, NVRTC {}. Float32 without TF32, a cold L2 cache, medians in microseconds.\n\n"
        "| Layer | Trials | Untuned | Tuned | Peer | Its time | Speed over it | Schedule |\n"
        "|---|---|---|---|---|---|---|---|\n",
        measurer_.device(), target_.name, NvrtcVersion());
  }

  void PrintRow(const Layer& layer) {
    const Model model = ModelOf(layer);
    const TuningContext context{.target = target_,
                                .store = store_,
                                .measurer = measurer_,
                                .build_threads = runtime::UsableCores()};
    const TunedTask tuned =
        TuneModel(model, context, {.seconds = seconds_, .early_stop = false}).tasks.at(0);
    // Timed again, so that ours and the peer's are of one moment.
    const Workload& workload = tuned.task->workload;
    const ScheduleSpace& space = *tuned.space;
    const double untuned_time = Time(workload, space.Lower(space.fallback()));
    const double tuned_time = Time(workload, space.Lower(tuned.winner.schedule));
    std::string peer;
    try {
      const double peer_time = TimePeer(layer, gpu_, *bench_);
      peer = fmt::format("{:.1f} | {:.2f}x", peer_time * 1e6, peer_time / tuned_time);
    } catch (const UserError& error) {
      peer = fmt::format("fails: {} | ", Printable(error.what()));
    }
    fmt::print("| {} | {} | {:.1f} | {:.1f} | {} | {} | {} |\n", layer.name, tuned.trials,
               untuned_time * 1e6, tuned_time * 1e6, PeerOf(layer), peer,
               ToString(tuned.winner.schedule));
    std::fflush(stdout);
  }

 private:
  double Time(const Workload& workload, const Program& program) {
    const Measurement result = measurer_.Measure({.problem = BuildProblem(workload, target_, 0),
                                                  .candidate = BuildCandidate(program, target_),
                                                  .min_runs = 31});
    if (result.outcome != Outcome::kOk)
      Fail(Status::kWrongResult, "{}: {}", workload.key, result.cause);
    return result.seconds;
  }

  double seconds_;
  Target target_ = ResolveTarget("cuda");
  TemporaryFolder folder_;
  SqliteStore store_{folder_.path() / "tune.db", SqliteStore::Mode::kWrite};
  LocalMeasurer measurer_{target_};
  runtime::Gpu gpu_;
  std::optional<GpuBench> bench_;
};

}  // namespace
}  // namespace tunesmith

int main(int argc, char** argv) try {
  using namespace tunesmith;
  const std::optional<int64_t> seconds = argc > 1 ? ParseInteger(argv[1]) : 20;
  if (seconds <= 0 || argc > 3) Fail(Status::kUsage, "usage: gpu-kernels [SECONDS [NAME]]");
  std::vector<Layer> layers = {kLargeProduct};
  layers.insert(layers.end(), std::begin(kLayers), std::end(kLayers));
  Comparison comparison(static_cast<double>(*seconds));
  for (const Layer& layer : layers) {
    if (argc < 3 || std::strstr(layer.name, argv[2]) != nullptr) comparison.PrintRow(layer);
  }
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}
