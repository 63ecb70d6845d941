// Times one layer on the first GPU beside cuBLAS or cuDNN, and prints the result as JSON. check-gpu
// makes the layers' folders, and docs/gpu-check.md has the method.

#include <CLI/CLI.hpp>
#include <nlohmann/json.hpp>

#include "benchmarks/gpu_peers.h"
#include "client/files/npy.h"
#include "compiler/jobs.h"
#include "compiler/library/library.h"
#include "compiler/targets.h"
#include "compiler/with_numerics.h"
#include "measure/gpu_bench.h"
#include "measure/loaded_library.h"
#include "scheduler/stored_schedules.h"
#include "support/accuracy.h"
#include "support/arithmetic.h"
#include "tunedb/sqlite_store.h"

namespace tunesmith {
namespace {

// On both sides, a layer is part of a model whose weights no cache holds.
constexpr int64_t kModelBytes = int64_t{1} << 32;
constexpr int64_t kWorkspaceBytes = int64_t{1} << 30;
constexpr int kRunsInTurn = 7;
constexpr int kTurns = 5;

struct Options {
  Path folder;
  Path database;
  int stride = 1;
  bool alone = false;
};

Tensor Permuted(const Tensor& tensor, const Peer::Order& order) {
  if (std::ranges::is_sorted(order)) return tensor;
  Dims strides(order.size(), 1);
  for (size_t axis = order.size() - 1; axis > 0; --axis)
    strides[axis - 1] = strides[axis] * tensor.dims()[axis];
  Dims dims;
  for (const int axis : order) dims.push_back(tensor.dims()[axis]);
  const int64_t width = SizeOf(tensor.dtype());
  std::string bytes;
  for (int64_t index = 0; index < tensor.size(); ++index) {
    int64_t source = 0;
    for (int64_t rest = index, axis = std::ssize(dims) - 1; axis >= 0; rest /= dims[axis--])
      source += rest % dims[axis] * strides[order[axis]];
    bytes.append(tensor.bytes(), source * width, width);
  }
  return {tensor.dtype(), dims, std::move(bytes)};
}

// A peer whose output agrees with ours, ready to be timed as a candidate is.
class CheckedPeer {
 public:
  CheckedPeer(const Peer& peer, const GpuLayer& layer, const runtime::Gpu& gpu, GpuBench& bench)
      : name_(peer.name), gpu_(gpu), bench_(bench) {
    const Tensor expected = Permuted(layer.output, peer.activations);
    const Tensor weights = Permuted(layer.weights, peer.weights);
    const void* input = Upload(Permuted(layer.input, peer.activations));
    std::vector<const void*> copies = {Upload(weights)};
    void* output = Upload(expected);

    // A library makes its plans in its first call, which a capture would not allow.
    const auto issue = [&](int copy) { peer.issue(input, copies[copy], output); };
    issue(0);
    once_ = Capture(bench.stream(), [&] { issue(0); });
    ExpectAgreement(output, expected);

    series_ = bench.timer().Plan(bench.timer().TimeRoughly(once_), std::ssize(weights.bytes()),
                                 kModelBytes);
    while (std::ssize(copies) < series_.copies) copies.push_back(Upload(weights));
    repeats_ = Capture(bench.stream(), [&] {
      for (int repeat = 1; repeat <= series_.repeats; ++repeat) issue(series_.CopyFor(repeat));
    });
    TimeOnce();  // A graph's first launch is slow.
  }

  double Time() {
    std::vector<double> times(kRunsInTurn);
    std::ranges::generate(times, [&] { return TimeOnce(); });
    return Median(times);
  }

  const std::string& name() const { return name_; }
  double error() const { return error_; }

 private:
  double TimeOnce() { return bench_.timer().Time(series_, once_, repeats_); }

  void ExpectAgreement(void* output, const Tensor& expected) {
    runtime::GpuStream& stream = bench_.stream();
    Tensor actual = Tensor(expected.dtype(), expected.dims());
    const int64_t bytes = std::ssize(expected.bytes());
    ExpectOfGpu(stream.Fill(output, 0xff, bytes) && once_() &&
                stream.Download(actual.data(), output, bytes) && stream.Finish());
    const Comparison comparison = Compare(actual, expected);
    if (comparison.mismatch)
      Fail(Status::kWrongResult, "it differs from ours: {}", *comparison.mismatch);
    error_ = comparison.relative_error;
  }

  void* Upload(const Tensor& tensor) {
    runtime::GpuMemory& memory = memory_.emplace_back();
    ExpectOfGpu(memory.Allocate(gpu_.driver(), std::ssize(tensor.bytes())) &&
                bench_.stream().Upload(memory.data(), tensor.data(), memory.size()) &&
                bench_.stream().Finish());
    return memory.data();
  }

  std::string name_;
  const runtime::Gpu& gpu_;
  GpuBench& bench_;
  std::deque<runtime::GpuMemory> memory_;
  GpuTimer::Series series_;
  GpuTimer::Issue once_;
  GpuTimer::Issue repeats_;
  double error_ = 0;
};

class Contest {
 public:
  explicit Contest(const Options& options)
      : options_(options),
        model_(WithNumerics(
            Prepare(ImportModel(options.folder / "model.onnx", {}), {}, Passes::kForGpus),
            {.may_transform = true})) {
    if (options.database.empty()) {
      schedules_ = ChooseSchedules(model_, target_, {});
    } else {
      SqliteStore store(options.database, SqliteStore::Mode::kRead);
      schedules_ = StoredSchedules(store, model_, target_);
    }
    ExpectOfGpu(gpu_.Open(0) && gpu_.Enter());
    bench_.emplace(gpu_);
  }

  nlohmann::json Run() {
    const std::vector<Job> untuned = JobsFor(ChooseSchedules(model_, target_, {}));
    const std::vector<Job> tuned = JobsFor(schedules_);
    nlohmann::json result = {{"untuned_us", Time(untuned) * 1e6},
                             {"source", Name(schedules_.at(0).source)},
                             {"schedule", ToString(schedules_[0].schedule)}};
    const std::unique_ptr<CheckedPeer> peer = options_.alone ? nullptr : FastestPeer();
    std::vector<double> ours;
    std::vector<double> theirs;
    for (int turn = 0; turn < (peer ? kTurns : 1); ++turn) {
      ours.push_back(Time(tuned));
      if (peer) theirs.push_back(peer->Time());
    }
    result["us"] = Median(ours) * 1e6;
    if (peer) {
      result.update(
          {{"peer", peer->name()}, {"peer_us", Median(theirs) * 1e6}, {"error", peer->error()}});
    }
    return result;
  }

 private:
  std::vector<Job> JobsFor(const std::vector<ChosenSchedule>& schedules) const {
    std::vector<Job> jobs;
    for (size_t index = 0; index < schedules.size(); ++index) {
      const Task& task = model_.tasks[index];
      const Program program =
          ScheduleSpace(task.workload, target_).Lower(schedules[index].schedule);
      jobs.insert(jobs.end(), task.uses,
                  {.problem = BuildProblem(task.workload, target_, 0),
                   .candidate = BuildCandidate(program, target_),
                   .model_bytes = kModelBytes,
                   .min_runs = kRunsInTurn});
    }
    return jobs;
  }

  double Time(const std::vector<Job>& jobs) {
    double seconds = 0;
    for (const Job& job : jobs) {
      bench_->Prepare(job);
      const Measurement result = bench_->Measure(job);
      if (result.outcome != Outcome::kOk) {
        // The GPU may be hung, and then no destructor would return.
        fmt::print(stderr, "error: our kernel fails: {}\n", result.cause);
        std::_Exit(1);
      }
      seconds += result.seconds;
    }
    return seconds;
  }

  GpuLayer ReadLayer() const {
    const auto read = [&](const char* name) {
      return ParseNpy(MappedFile(options_.folder / name).bytes());
    };
    const Tensor input = read("input_0.npy");
    const TemporaryFolder folder;
    WriteLibrary(model_, target_, schedules_, {folder.path() / "layer.so"});
    LoadedLibrary library(folder.path() / "layer.so", 1);
    library.SetInputs({input});
    library.Run();
    return {input, read("weights.npy"), library.Outputs().at(0), options_.stride};
  }

  // Null if none runs and agrees with ours. What became of each goes to standard error.
  std::unique_ptr<CheckedPeer> FastestPeer() {
    const GpuLayer layer = ReadLayer();
    ExpectOfGpu(workspace_.Allocate(gpu_.driver(), kWorkspaceBytes));
    std::unique_ptr<CheckedPeer> fastest;
    double least = HUGE_VAL;
    for (const Peer& peer : PeersFor(layer, bench_->stream(), workspace_)) try {
        auto checked = std::make_unique<CheckedPeer>(peer, layer, gpu_, *bench_);
        const double seconds = checked->Time();
        fmt::print(stderr, "{}: {:.2f} us\n", peer.name, seconds * 1e6);
        if (seconds < least) fastest = std::move(checked);
        least = std::min(least, seconds);
      } catch (const UserError& error) {
        fmt::print(stderr, "{}: {}\n", peer.name, error.what());
      }
    return fastest;
  }

  const Options options_;
  const Target target_ = ResolveTarget("cuda");
  const Model model_;
  std::vector<ChosenSchedule> schedules_;
  runtime::Gpu gpu_;
  runtime::GpuMemory workspace_;
  std::optional<GpuBench> bench_;
};

}  // namespace
}  // namespace tunesmith

int main(int argc, char** argv) try {
  tunesmith::Options options;
  CLI::App app("Times one layer on the first GPU, beside cuBLAS or cuDNN");
  app.add_option("folder", options.folder, "Holds model.onnx, input_0.npy and weights.npy")
      ->required();
  app.add_option("--db", options.database, "Has the layer's schedule");
  app.add_option("--stride", options.stride, "Of a convolution");
  app.add_flag("--no-peers", options.alone, "Times only our kernel");
  CLI11_PARSE(app, argc, argv);
  const nlohmann::json result = tunesmith::Contest(options).Run();
  fmt::print("{}\n", result.dump());
  if (options.alone || result.contains("peer")) return 0;
  fmt::print(stderr, "error: no peer ran and agreed with our output\n");
  return 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}
