// tune bench

#include <algorithm>

#include "client/commands.h"
#include "client/roofline.h"
#include "client/table.h"
#include "client/tensor_files.h"
#include "client/workspace.h"
#include "measure/latency.h"
#include "support/arithmetic.h"
#include "support/text.h"

namespace tunesmith {
namespace {

constexpr double kBenchSeconds = 2;

struct KernelTime {
  LoadedLibrary::Step step;
  int calls = 0;
  double seconds = 0;  // Of all its calls in one run.
};

// The slowest first.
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
  TimeInTurns({run}, kBenchSeconds);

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

void AddProfile(LoadedLibrary& library, Report& report) {
  const std::vector<KernelTime> kernels = TimeKernels(library);
  double total = 0;
  double footprint = 0;
  for (const KernelTime& kernel : kernels) {
    total += kernel.seconds;
    footprint += kernel.step.bytes * kernel.calls;
  }
  std::optional<Roofline> roofline;
  if (!library.on_gpu())
    roofline = MeasureRoofline(library.threads(), static_cast<int64_t>(std::min(footprint, 1e12)));
  Table table = {{"ms", "share", "calls", "GFLOP/s", "of bound", "kernel"}};
  report.json["kernels"] = Json::array();
  for (const auto& [step, calls, seconds] : kernels) {
    const double bound = roofline ? roofline->LeastSeconds(step.flops, step.bytes) * calls : 0;
    table.push_back({Milliseconds(seconds), Percent(seconds, total), std::to_string(calls),
                     Gflops(step.flops * calls, seconds), bound > 0 ? Percent(bound, seconds) : "-",
                     BriefKey(step.name)});
    report.json["kernels"].push_back(
        {{"key", step.name}, {"calls", calls}, {"ms", seconds * 1e3}, {"bound_ms", bound * 1e3}});
  }
  const std::string bounds =
      roofline ? fmt::format("bounds: {:.0f} GFLOP/s, {:.1f} GB/s\n",
                             roofline->flops_per_second / 1e9, roofline->bytes_per_second / 1e9)
               : "";
  report.text = fmt::format("{}\n{}{}", FormatTable(table), bounds, report.text);
}

}  // namespace

Report BenchCommand(const Options& options) {
  const std::optional<std::vector<Tensor>> inputs = ReadInputs(options);
  const std::unique_ptr<LoadedLibrary> library = LoadForRunning(options, inputs);
  library->SetInputs(InputsFor(library->inputs(), inputs));
  try {
    library->Run();
  } catch (const UserError& error) {
    Fail(error.status(), "{}{}", error.what(),
         inputs || error.status() != Status::kRefused ? "" : kMadeUpInputsAdvice);
  }
  const std::vector<double> times = TimeInTurns({[&] { return library->Run(); }}, kBenchSeconds)[0];
  const double median = Median(times);
  const double p99 = Quantile(times, 0.99);
  const double spread = Quantile(times, 0.75) - Quantile(times, 0.25);

  Report report{
      {{"median_ms", median * 1e3},
       {"p99_ms", p99 * 1e3},
       {"spread_ms", spread * 1e3},
       {"runs", times.size()},
       {"threads", library->threads()}},
      fmt::format("median {} ms, p99 {} ms, spread {} ms ({} on {})\n", Milliseconds(median),
                  Milliseconds(p99), Milliseconds(spread), Count(std::ssize(times), "run"),
                  library->on_gpu() ? "the GPU" : Count(library->threads(), "thread"))};
  if (options.profile) AddProfile(*library, report);
  return report;
}

}  // namespace tunesmith
