#include "client/report/page.h"

#include <algorithm>

#include "client/output/table.h"
#include "client/report/charts.h"
#include "client/report/layout.h"
#include "proto/protocol.h"
#include "support/key_summary.h"
#include "support/text.h"

namespace tunesmith {

namespace {

constexpr size_t kBars = 8;
constexpr char kUnknown[] = "–";

std::string_view OriginOf(const KernelFindings& kernel) {
  return kernel.chosen ? Name(kernel.chosen->source) : "routine";
}

Html Headline(const Findings& findings) {
  int64_t tuned = 0;
  int64_t workloads = 0;
  int64_t trials = 0;
  double open = 0;
  for (const KernelFindings& kernel : findings.kernels) {
    workloads += kernel.chosen ? 1 : 0;
    tuned += kernel.chosen && kernel.chosen->source == Source::kTuned ? 1 : 0;
    trials += kernel.trials;
    open += findings.OpenSeconds(kernel).value_or(0);
  }
  const double total = findings.ModelSeconds();
  const std::vector<Milestone>& history = findings.history;
  Html figures = Figure(total > 0 ? Milliseconds(total) + " ms" : kUnknown,
                        findings.measured ? "in kernels, measured now" : "in tuned kernels");
  figures += Figure(fmt::format("{} of {}", tuned, workloads),
                    "workloads tuned, with " + Count(trials, "trial"));
  figures += Figure(history.empty() ? kUnknown
                                    : fmt::format("{:.2f}×", history.front().model_seconds /
                                                                 history.back().model_seconds),
                    "speed-up of the tuned kernels");
  figures +=
      Figure(findings.roofline ? Percent(open, total) : kUnknown, "of the time is still open");
  return Html(R"(<ul class="figures">{}</ul>)", figures);
}

Html TimeSection(const Findings& findings) {
  constexpr std::string_view kHeading = "Where the time goes";
  const double total = findings.ModelSeconds();
  if (total == 0) return Section(kHeading, {}, "No kernel of this model has a time.");
  const std::vector<KernelFindings>& kernels = findings.kernels;
  Html bars;
  double rest = total;
  size_t shown = 0;
  for (; shown < std::min(kBars, kernels.size()) && kernels[shown].seconds; ++shown) {
    const KernelFindings& kernel = kernels[shown];
    const double seconds = kernel.ModelSeconds();
    const double open = findings.OpenSeconds(kernel).value_or(0);
    const double scale = 100 / kernels[0].ModelSeconds();
    bars += Html(R"(<a href="#kernel-{0}">{0}. {1}</a><span class="bar {2}">)"
                 R"(<i style="width:{3:.1f}%"></i><i class="open" style="width:{4:.1f}%"></i>)"
                 "</span><span>{5} ms</span><span>{6}</span>\n",
                 shown + 1, BriefKey(kernel.key), OriginOf(kernel), (seconds - open) * scale,
                 open * scale, Milliseconds(seconds), Percent(seconds, total));
    rest -= seconds;
  }
  std::string note = "The pale part of a bar is the gain still open.";
  if (shown < kernels.size() && kernels[shown].seconds)
    note += fmt::format(" The other kernels take {}.", Percent(rest, total));
  if (!findings.measured) note += " Times are from the records, so only tuned workloads have one.";
  if (findings.data_decides_the_work)
    note += " The data decides how much work this model does. Without --inputs, it is made up.";
  return Section(kHeading, Html(R"(<div class="bars">{}</div>)", bars), note);
}

Html SizeSection(const std::vector<SizedLatency>& sizes) {
  if (sizes.empty()) return {};
  const double longest = std::ranges::max(sizes, {}, &SizedLatency::seconds).seconds;
  Html bars;
  for (const SizedLatency& size : sizes) {
    bars += Html(R"(<span>{}</span><span class="bar routine"><i style="width:{:.1f}%"></i></span>)"
                 "<span>{} ms</span><span></span>\n",
                 size.Name(), 100 * size.seconds / longest, Milliseconds(size.seconds));
  }
  return Section("Latency against size", Html(R"(<div class="bars">{}</div>)", bars),
                 "Whole runs on made-up inputs, at the sizes that the model is made fast for.");
}

Html HistorySection(const std::vector<Milestone>& history) {
  constexpr std::string_view kHeading = "Latency against tuning time";
  if (history.empty()) return Section(kHeading, {}, "The database has no record for this model.");
  return Section(kHeading, HistoryChart(history),
                 fmt::format("From {} to {} ms: the sum of the kernels, each timed alone and at "
                             "last in the model. Pauses of over a minute are left out.",
                             Milliseconds(history.front().model_seconds),
                             Milliseconds(history.back().model_seconds)));
}

Html RooflineSection(const Findings& findings) {
  if (!findings.roofline) return Section("Roofline", {}, "No record gives this target's speed.");
  return Section(
      "Roofline", RooflineChart(findings),
      fmt::format(
          "{:.0f} GFLOP/s and {:.1f} GB/s, {}. Larger dots take more time. Winograd's "
          "method, or a nearer cache, can pass the roof.",
          findings.roofline->flops_per_second / 1e9, findings.roofline->bytes_per_second / 1e9,
          findings.measured_roofline ? "measured now" : "the best that these kernels reached"));
}

std::string SpreadOf(const KernelFindings& kernel) {
  if (kernel.confirmations.size() < 2) return kUnknown;
  const auto [least, most] = std::ranges::minmax(kernel.confirmations);
  return Percent(most - least, 1);
}

Html KernelRow(const Findings& findings, size_t index) {
  const KernelFindings& kernel = findings.kernels[index];
  const std::optional<double> open = findings.OpenSeconds(kernel);
  const double seconds = kernel.ModelSeconds();
  Html row(R"(<tr id="kernel-{0}"><td>{0}</td><td class="text"><details><summary>{1}</summary>)"
           R"(<code>{2}</code></details><code>{3}</code></td>)"
           R"(<td class="text"><span class="origin {4}">{4}</span><small>{5}</small></td>)",
           index + 1, BriefKey(kernel.key), kernel.key,
           kernel.chosen ? ToString(kernel.chosen->schedule) : "", OriginOf(kernel),
           kernel.chosen ? kernel.chosen->miss : "");
  for (const std::string& cell : {
           std::to_string(kernel.uses),
           kernel.seconds ? Milliseconds(seconds) : kUnknown,
           kernel.seconds ? Percent(seconds, findings.ModelSeconds()) : kUnknown,
           seconds > 0 && kernel.flops > 0 ? Gflops(kernel.uses * kernel.flops, seconds) : kUnknown,
           open ? Milliseconds(*open) : kUnknown,
           kernel.anchor ? fmt::format("{:.2f}×", *kernel.anchor) : kUnknown,
           SpreadOf(kernel),
           std::to_string(kernel.trials),
       }) {
    row += Html("<td>{}</td>", cell);
  }
  return row += Html("<td>{}</td></tr>\n", CandidateStrip(kernel));
}

Html WorkloadSection(const Findings& findings) {
  Html rows;
  for (size_t index = 0; index < findings.kernels.size(); ++index)
    rows += KernelRow(findings, index);
  return Section("Workloads",
                 Html(R"(<div class="scrolls"><table><thead><tr><th></th>
<th class="text">Workload and schedule</th><th class="text">Origin</th><th>Uses</th><th>ms</th>
<th>Share</th><th>GFLOP/s</th><th>Open ms</th><th>Speed-up</th><th>Spread</th><th>Trials</th>
<th class="text">Candidates</th></tr></thead><tbody>
{}</tbody></table></div>)",
                      rows),
                 "Times are of all uses. Open is what a kernel would save by reaching the roof, "
                 "and is not known for one that passes it. Speed-up is over the first schedule "
                 "measured. Spread is the range of the winner's confirmed times. Candidates run "
                 "from the winner's time, in colour, to four times that.");
}

Html PortSection(const Graph& graph) {
  Html rows;
  const auto add = [&](std::string_view kind, const std::vector<Port>& ports) {
    for (const auto& [name, value] : ports) {
      rows += Html("<tr><td>{}</td><td><code>{}</code></td><td>{} {}</td></tr>\n", kind, name,
                   Name(value->dtype), ToString(value->shape));
    }
  };
  add("input", graph.inputs);
  add("output", graph.outputs);
  return Section("Inputs and outputs", Html(R"(<table class="ports">{}</table>)", rows),
                 "Written by Tunesmith " + Release() + ".");
}

}  // namespace

Html ReportPage(const std::string& title, const Workspace& workspace, const Findings& findings) {
  return Document(
      title + ": tuning report", {},
      Html(R"(<header><h1>{}</h1><p>{}</p>
<p class="legend"><b class="tuned">tuned</b> <b class="nearest">nearest</b>
<b class="fallback">fallback</b> <b class="routine">routine</b></p></header>
{}
{}{}<div class="pair">{}{}</div>
{}{})",
           title, Describe(workspace.target), Headline(findings), TimeSection(findings),
           SizeSection(findings.sizes), HistorySection(findings.history), RooflineSection(findings),
           WorkloadSection(findings), PortSection(workspace.model.graph)));
}

}  // namespace tunesmith
