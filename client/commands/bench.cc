// tune bench

#include "client/commands/commands.h"
#include "client/commands/running.h"
#include "client/files/tensor_files.h"
#include "client/output/table.h"
#include "scheduler/profile.h"
#include "support/key_summary.h"
#include "support/text.h"

namespace tunesmith {
namespace {

struct BenchOptions : WorkspaceOptions {
  bool profile = false;

  void Declare(Flags& flags) {
    flags.Switch("--profile", "Show the time of each kernel", profile);
    WorkspaceOptions::Declare(flags, ModelOptions::Use::kBench);
  }
};

void AddProfile(LoadedLibrary& library, Report& report) {
  constexpr const char* kLimits[] = {"-", "arithmetic", "memory", "cache", "passed"};
  const Profile profile = ProfileOf(library);
  double total = 0;
  for (const KernelTime& kernel : profile.kernels) total += kernel.seconds;
  Table table = {{"ms", "share", "calls", "GFLOP/s", "of bound", "bound", "kernel"}};
  report.json["kernels"] = Json::array();
  for (const auto& [key, calls, seconds, flops, bytes, bound] : profile.kernels) {
    const bool holds = bound.by != Bound::By::kUnknown && bound.by != Bound::By::kPassed;
    table.push_back({Milliseconds(seconds), Percent(seconds, total), std::to_string(calls),
                     Gflops(flops, seconds), holds ? Percent(bound.seconds, seconds) : "-",
                     kLimits[static_cast<int>(bound.by)], BriefKey(key)});
    report.json["kernels"].push_back({{"key", key},
                                      {"calls", calls},
                                      {"ms", seconds * 1e3},
                                      {"bound_ms", bound.seconds * 1e3},
                                      {"bytes", bytes}});
  }
  const std::optional<Roofline>& roofline = profile.roofline;
  const std::string bounds =
      roofline ? fmt::format("bounds: {:.0f} GFLOP/s, {:.1f} GB/s\n",
                             roofline->flops_per_second / 1e9, roofline->bytes_per_second / 1e9)
               : "";
  report.text = fmt::format("{}\n{}{}", FormatTable(table), bounds, report.text);
}

void AddSizes(const std::vector<SizedLatency>& sizes, Report& report) {
  if (sizes.empty()) return;
  Table table = {{"ms", "size"}};
  for (const SizedLatency& size : sizes) {
    table.push_back({Milliseconds(size.seconds), size.Name()});
    Json shapes = Json::object();
    for (const LoadedLibrary::Port& port : size.inputs) shapes[port.name] = port.dims;
    report.json["sizes"].push_back({{"shapes", shapes}, {"median_ms", size.seconds * 1e3}});
  }
  report.text = fmt::format("{}\n{}", FormatTable(table), report.text);
}

Report Bench(const BenchOptions& options) {
  const std::optional<std::vector<Tensor>> inputs = ReadInputs(options.model);
  const std::unique_ptr<LoadedLibrary> library = LoadForRunning(options, inputs);
  const bool made_up_work = PrepareForTiming(*library, inputs, options.model.shapes);
  const auto [median, p99, spread, runs] = LatencyOf(*library);

  Report report{
      {{"median_ms", median * 1e3},
       {"p99_ms", p99 * 1e3},
       {"spread_ms", spread * 1e3},
       {"runs", runs},
       {"threads", library->threads()},
       {"made_up_work", made_up_work}},
      fmt::format("median {} ms, p99 {} ms, spread {} ms ({} on {})\n", Milliseconds(median),
                  Milliseconds(p99), Milliseconds(spread), Count(runs, "run"),
                  library->on_gpu() ? "the GPU" : Count(library->threads(), "thread"))};
  if (options.profile) AddProfile(*library, report);
  if (!options.profile && !inputs) AddSizes(TimeAtSamples(*library, options.model.shapes), report);
  return report;
}

}  // namespace

Action BenchCommand(Flags& flags) { return WithOptions(flags, Bench); }

}  // namespace tunesmith
