#include "client/profile.h"

#include <algorithm>

#include "client/tensor_files.h"
#include "measure/latency.h"
#include "support/arithmetic.h"

namespace tunesmith {
namespace {

constexpr double kProfileSeconds = 2;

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
  TimeInTurns({run}, kProfileSeconds);

  std::vector<KernelTime> kernels;
  for (size_t index = 0; index < steps.size(); ++index) {
    if (steps[index].name.empty()) continue;
    auto kernel = std::ranges::find(kernels, steps[index].name,
                                    [](const KernelTime& time) { return time.step.name; });
    if (kernel == kernels.end()) kernel = kernels.insert(kernel, {steps[index]});
    ++kernel->calls;
    kernel->seconds += Median(samples[index]);
  }
  std::ranges::stable_sort(kernels, std::greater(), &KernelTime::seconds);
  return kernels;
}

}  // namespace

void RunOnce(LoadedLibrary& library, const std::optional<std::vector<Tensor>>& inputs) {
  library.SetInputs(InputsFor(library.inputs(), inputs));
  try {
    library.Run();
  } catch (const UserError& error) {
    Fail(error.status(), "{}{}", error.what(),
         inputs || error.status() != Status::kRefused ? "" : kMadeUpInputsAdvice);
  }
}

Profile ProfileOf(LoadedLibrary& library) {
  const std::vector<KernelTime> kernels = TimeKernels(library);
  if (library.on_gpu()) return {kernels};
  double footprint = 0;
  for (const KernelTime& kernel : kernels) footprint += kernel.step.bytes * kernel.calls;
  return {kernels,
          MeasureRoofline(library.threads(), static_cast<int64_t>(std::min(footprint, 1e12)))};
}

}  // namespace tunesmith
