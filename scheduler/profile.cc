#include "scheduler/profile.h"

#include <algorithm>

#include "compiler/library/library.h"
#include "measure/latency.h"
#include "scheduler/made_up_inputs.h"
#include "scheduler/model_runner.h"
#include "scheduler/roofline.h"
#include "support/arithmetic.h"

namespace tunesmith {
namespace {

constexpr double kTimingSeconds = 2;

std::vector<KernelTime> TimeKernels(LoadedLibrary& library) {
  const std::vector<LoadedLibrary::Step> steps = library.Steps();
  std::vector<std::vector<double>> samples(steps.size());
  std::vector<double> step_seconds(steps.size() + 1);
  const auto run = [&] {
    const double seconds = library.Run(step_seconds.data());
    for (size_t index = 0; index < steps.size(); ++index)
      samples[index].push_back(step_seconds[index]);
    return seconds;
  };
  TimeInTurns({run}, kTimingSeconds);

  std::vector<KernelTime> kernels;
  for (size_t index = 0; index < steps.size(); ++index) {
    const auto& [name, flops, bytes] = steps[index];
    const double seconds = Median(samples[index]);
    if (name.empty() || seconds == 0) continue;
    auto kernel = std::ranges::find(kernels, name, &KernelTime::key);
    if (kernel == kernels.end()) kernel = kernels.insert(kernel, {name});
    ++kernel->calls;
    kernel->seconds += seconds;
    kernel->flops += flops;
    kernel->bytes += bytes;
  }
  std::ranges::stable_sort(kernels, std::greater(), &KernelTime::seconds);
  return kernels;
}

// Whether a kernel is in a branch that is not taken, or its bytes are known only to a run. A
// library has no graph, so that is all it can show of the data deciding its work.
bool SkipsOrSizesKernels(LoadedLibrary& library) {
  const std::vector<LoadedLibrary::Step> steps = library.Steps();
  std::vector<double> seconds(steps.size() + 1);
  library.Run(seconds.data());
  return std::ranges::any_of(steps, [&](const LoadedLibrary::Step& step) {
    const bool is_kernel = step.name.find('(') != std::string::npos;
    const bool sized_by_data = step.bytes == 0 && !library.has_open_sizes();
    return is_kernel && (sized_by_data || seconds[&step - steps.data()] == 0);
  });
}

std::optional<std::string> RefusalOf(LoadedLibrary& library, std::vector<Tensor> inputs) {
  library.SetInputs(std::move(inputs));
  try {
    library.Run();
    return std::nullopt;
  } catch (const UserError& error) {
    if (error.status() != Status::kRefused) throw;
    return error.what();
  }
}

// A kernel that beats the rate for all the model's data has its own in a nearer cache. One that
// beats that too does less work than its definition, by a method of its own.
Bound BoundOf(const KernelTime& kernel, const Roofline& model,
              const std::function<const Roofline&()>& nearest) {
  if (kernel.bytes == 0) return {};
  const double arithmetic = model.LeastSeconds(kernel.flops, 0);
  double moving = model.LeastSeconds(0, kernel.bytes);
  const bool cached = moving > kernel.seconds;
  if (cached) moving = nearest().LeastSeconds(0, kernel.bytes);
  if (std::max(arithmetic, moving) > kernel.seconds) return {kernel.seconds, Bound::By::kPassed};
  if (arithmetic >= moving) return {arithmetic, Bound::By::kArithmetic};
  return {moving, cached ? Bound::By::kCache : Bound::By::kMemory};
}

}  // namespace

std::unique_ptr<LoadedLibrary> BuildAndLoad(const Model& model, const Target& target,
                                            const std::vector<ChosenSchedule>& schedules,
                                            const IrDump& dump) {
  const TemporaryFolder folder;
  const Path path = folder.path() / "model.so";
  WriteLibrary(model, target, schedules, {.path = path, .dump = dump});
  return std::make_unique<LoadedLibrary>(path, target.threads);
}

bool RunOnce(LoadedLibrary& library, std::optional<std::vector<Tensor>> inputs,
             const std::vector<LoadedLibrary::Port>& ports) {
  const bool made_up = !inputs;
  const auto takes = [&](const std::vector<Tensor>& tried) { return !RefusalOf(library, tried); };
  if (made_up) inputs = MakeUpInputs(ports, takes);
  if (const std::optional<std::string> refusal = RefusalOf(library, std::move(*inputs)))
    Refuse("{}{}", *refusal, made_up ? kMadeUpInputsAdvice : "");
  return made_up && SkipsOrSizesKernels(library);
}

Latency LatencyOf(LoadedLibrary& library) {
  const std::vector<double> times = TimeInTurns({[&] { return library.Run(); }}, kTimingSeconds)[0];
  return {Median(times), Quantile(times, 0.99), Quantile(times, 0.75) - Quantile(times, 0.25),
          std::ssize(times)};
}

Profile ProfileOf(LoadedLibrary& library) {
  Profile profile{TimeKernels(library), std::nullopt, SkipsOrSizesKernels(library)};
  if (library.on_gpu()) return profile;
  double footprint = 0;
  for (const KernelTime& kernel : profile.kernels) footprint += kernel.bytes;
  profile.roofline =
      MeasureRoofline(library.threads(), static_cast<int64_t>(std::min(footprint, 1e12)));
  std::optional<Roofline> nearest;
  for (KernelTime& kernel : profile.kernels) {
    kernel.bound = BoundOf(kernel, *profile.roofline, [&]() -> const Roofline& {
      return nearest ? *nearest : nearest.emplace(MeasureRoofline(library.threads(), 0));
    });
  }
  return profile;
}

}  // namespace tunesmith
