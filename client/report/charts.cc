#include "client/report/charts.h"

#include <algorithm>
#include <cmath>

#include "client/output/table.h"
#include "client/report/axis.h"
#include "support/key_summary.h"

namespace tunesmith {
namespace {

struct Plot {
  static constexpr double kWidth = 540;
  static constexpr double kHeight = 270;
  static constexpr double kLeft = 58;
  static constexpr double kRight = kWidth - 18;
  static constexpr double kTop = 10;
  static constexpr double kBottom = kHeight - 42;

  double X(double value) const { return std::lerp(kLeft, kRight, x.Fraction(value)); }
  double Y(double value) const { return std::lerp(kBottom, kTop, y.Fraction(value)); }

  // The grid and its labels, with `marks` on top.
  Html Draw(const Html& marks) const {
    Html grid;
    for (const double tick : x.ticks) {
      grid += Html(R"(<path class="grid" d="M{0:.1f} {1}V{2}"/>)"
                   R"(<text x="{0:.1f}" y="{3}" text-anchor="middle">{4:g}</text>)",
                   X(tick), kTop, kBottom, kBottom + 16, tick);
    }
    for (const double tick : y.ticks) {
      grid += Html(R"(<path class="grid" d="M{1} {0:.1f}H{2}"/>)"
                   R"(<text x="{3}" y="{0:.1f}" dy="4" text-anchor="end">{4:g}</text>)",
                   Y(tick), kLeft, kRight, kLeft - 6, tick);
    }
    return Html(R"svg(<svg class="chart" viewBox="0 0 {0} {1}" aria-label="{2} against {3}">{4}
<text x="{5}" y="{1}" dy="-6" text-anchor="middle">{3}</text>
<text transform="translate(12 {6}) rotate(-90)" text-anchor="middle">{2}</text>
{7}</svg>)svg",
                kWidth, kHeight, y.title, x.title, grid, (kLeft + kRight) / 2, (kTop + kBottom) / 2,
                marks);
  }

  ChartAxis x;
  ChartAxis y;
};

struct Spot {
  size_t number;
  double intensity;  // In operations a byte.
  double gflops;
};

std::vector<Spot> DotsOf(const std::vector<KernelFindings>& kernels) {
  std::vector<Spot> dots;
  for (size_t index = 0; index < kernels.size(); ++index) {
    const KernelFindings& kernel = kernels[index];
    if (kernel.flops > 0 && kernel.bytes > 0 && kernel.seconds.value_or(0) > 0)
      dots.push_back(
          {index + 1, kernel.flops / kernel.bytes, kernel.flops / *kernel.seconds / 1e9});
  }
  return dots;
}

}  // namespace

Html HistoryChart(const std::vector<Milestone>& history) {
  const auto [fastest, slowest] = std::ranges::minmax(history, {}, &Milestone::model_seconds);
  const double end = history.back().tuning_seconds;
  const double unit = end > 300 ? 60 : 1;
  // The margin keeps a gain of one part in a thousand from filling the chart.
  const Plot plot{
      ChartAxis::Linear(unit == 1 ? "seconds of tuning" : "minutes of tuning", 0, end / unit),
      ChartAxis::Linear("ms", fastest.model_seconds * 0.97e3, slowest.model_seconds * 1.01e3)};
  Html steps("M{:.1f} {:.1f}", plot.X(0), plot.Y(history[0].model_seconds * 1e3));
  for (const auto& [tuning_seconds, model_seconds] : history)
    steps += Html("H{:.1f}V{:.1f}", plot.X(tuning_seconds / unit), plot.Y(model_seconds * 1e3));
  return plot.Draw(Html(R"(<path class="curve" d="{}"/>)", steps));
}

Html RooflineChart(const Findings& findings) {
  const double peak = findings.roofline->flops_per_second / 1e9;
  const double bandwidth = findings.roofline->bytes_per_second / 1e9;
  const double ridge = peak / bandwidth;
  const std::vector<Spot> dots = DotsOf(findings.kernels);
  std::vector<double> intensities = {ridge / 2, ridge * 2};
  std::vector<double> speeds = {peak / 2, peak * 1.1};
  for (const Spot& dot : dots) {
    intensities.push_back(dot.intensity);
    speeds.push_back(dot.gflops);
  }
  const Plot plot{
      ChartAxis::Logarithmic("operations per byte of arguments", std::ranges::min(intensities),
                             std::ranges::max(intensities)),
      ChartAxis::Logarithmic("GFLOP/s", std::ranges::min(speeds), std::ranges::max(speeds))};

  const double start = std::max(plot.x.ticks.front(), plot.y.ticks.front() / bandwidth);
  Html marks(R"(<path class="roof" d="M{:.1f} {:.1f}L{:.1f} {:.1f}H{}"/>)", plot.X(start),
             plot.Y(start * bandwidth), plot.X(ridge), plot.Y(peak), Plot::kRight);
  const double total = findings.ModelSeconds();
  for (const auto& [number, intensity, gflops] : dots) {
    const KernelFindings& kernel = findings.kernels[number - 1];
    marks += Html(R"(<a href="#kernel-{0}"><circle class="{1}" cx="{2:.1f}" cy="{3:.1f}" )"
                  R"(r="{4:.1f}"><title>{0}. {5}: {6:.1f} GFLOP/s</title></circle></a>)",
                  number, Name(kernel.chosen->source), plot.X(intensity), plot.Y(gflops),
                  2 + 18 * std::sqrt(kernel.ModelSeconds() / total), BriefKey(kernel.key), gflops);
  }
  return plot.Draw(marks);
}

Html CandidateStrip(const KernelFindings& kernel) {
  if (kernel.candidates.empty()) return {};
  const auto place = [](double time) { return std::clamp(10 + 50 * std::log2(time), 1.0, 110.0); };
  Html marks;
  for (const double time : kernel.candidates)
    marks += Html(R"(<path class="candidate" d="M{:.1f} 3v10"/>)", place(time));
  return Html(
      R"(<svg class="strip" viewBox="0 0 112 16">{}<path class="chosen" d="M{} 0v16"/></svg>)",
      marks, place(1));
}

}  // namespace tunesmith
