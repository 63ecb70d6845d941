// Softmax, normalisations and their like in one launch. A team of threads passes over a row once
// for each statistic, which stays in registers, and once more to write it. The row stays in L1.

#include "compiler/forms/rows.h"

#include <algorithm>
#include <cmath>

#include "compiler/sketches/decisions.h"
#include "compiler/tiles/gpu/costs.h"
#include "compiler/tiles/gpu/threads.h"

namespace tunesmith {
namespace {

class GpuRowsSketch {
 public:
  static constexpr std::string_view kName = "gpu_rows";
  static constexpr int kVersion = 1;

  struct Choices {
    int64_t threads;
    int64_t lanes;
    int64_t team;
    int64_t unroll;
  };

  GpuRowsSketch(Workload workload, RowProgram form, const GpuModel& gpu)
      : workload_(std::move(workload)),
        form_(std::move(form)),
        gpu_(gpu),
        widest_(Walk(form_.within, 4).lanes()),
        length_(PointsIn(form_.within)) {
    workload_.operands.resize(ArgumentCount(workload_));
    instructions_ = InstructionsFor(form_.result.value, form_.within.back(), 1);
    for (const RowProgram::Statistic& statistic : form_.statistics)
      instructions_ += InstructionsFor(statistic.term, form_.within.back(), 1);
  }

  Decisions<Choices> Declare() const {
    return {{"threads", &Choices::threads, PowersOfTwo(32, kMaxBlockSize)},
            {"lanes", &Choices::lanes, {1, 2, 4}},
            {"team", &Choices::team, PowersOfTwo(1, kMaxBlockSize)},
            {"unroll", &Choices::unroll, {1, 2, 4, 8}}};
  }

  void Legalize(Choices& choices) const {
    choices.lanes = std::min(choices.lanes, widest_);
    choices.team = std::min(choices.team, choices.threads);
    const auto covers = [&](int64_t vectors) {
      return static_cast<double>(vectors * choices.lanes) >= length_;
    };
    while (choices.team > 1 && covers(choices.team / 2)) choices.team /= 2;
    while (choices.unroll > 1 && covers(choices.team * choices.unroll / 2)) choices.unroll /= 2;
  }

  double EstimateCycles(const Choices& choices) const {
    constexpr double kL1Latency = 40;
    const auto lanes = static_cast<double>(choices.lanes);
    const auto team = static_cast<double>(choices.team);
    const auto passes = static_cast<double>(form_.statistics.size());
    const double rows = PointsIn(form_.rows);
    const double steps = std::ceil(length_ / lanes / team);
    const double joining = passes * Team::ReduceCycles(choices.team, 1);
    const double waste = std::max(1.0, std::min(8.0, length_) / (team * lanes));
    return LaunchCycles(
        gpu_,
        {.blocks = std::max(1.0, std::ceil(rows * team / static_cast<double>(choices.threads))),
         .threads = choices.threads,
         .registers = 24 + 2 * choices.lanes * (choices.unroll + 1),
         .issue = 30 + joining / 8 + steps * instructions_ * (0.3 + 0.7 * lanes),
         .waiting = joining + (kMemoryLatency + passes * kL1Latency) *
                                  std::ceil(steps / static_cast<double>(choices.unroll)),
         .memory_bytes = 2 * rows * length_ * SizeOf(form_.result.value.dtype()) * waste});
  }

  Program Lower(const Choices& choices) const {
    ProgramBuilder program(workload_);
    const int64_t teams = choices.threads / choices.team;
    const Walk rows(form_.rows, 1);
    LoopBuilder& loops = program.loops();
    loops.Launch({CeilDiv(rows.count(), teams), choices.threads},
                 [&](const Expr& block, const Expr& thread) {
                   const Team team{thread, choices.threads, choices.team};
                   const Expr row = loops.Let("row", block * teams + team.Number());
                   LowerRow(loops, choices, team, rows.At(loops, Min(row, rows.count() - 1)).point,
                            IsInside(row, rows.count(), teams));
                 });
    return std::move(program).Finish();
  }

 private:
  void LowerRow(LoopBuilder& loops, const Choices& choices, const Team& team, Bindings known,
                const Expr& inside) const {
    const Walk within(form_.within, choices.lanes);
    const auto pass = [&](const std::function<void(const Walk::Place&)>& body) {
      ForEveryNth(loops, team.Member(), team.size, within.count(), choices.unroll,
                  [&](const Expr& position) { body(within.At(loops, position)); });
    };
    for (const RowProgram::Statistic& statistic : form_.statistics) {
      const Type type{statistic.term.dtype(), static_cast<int>(within.lanes())};
      const RunningTotal own(loops, statistic.reducer, type, within.count() / team.size);
      pass([&](const Walk::Place& place) { own.Add(place(statistic.term, known)); });
      const Expr total = team.Reduce(loops, statistic.reducer, own.TotalOfLanes());
      const Expr value = Substitute(statistic.value, known + Bindings{{statistic.total, total}});
      known.emplace_back(statistic.variable, loops.Let("statistic", value));
    }
    loops.If(inside, [&] {
      pass([&](const Walk::Place& place) { StoreResults(loops, form_.result, place, known, {}); });
    });
  }

  Workload workload_;  // Without its temporaries.
  RowProgram form_;
  GpuModel gpu_;
  int64_t widest_;
  double length_;
  double instructions_;
};

}  // namespace

std::unique_ptr<Sketch> FitGpuRows(const Workload& workload, const Target& target) {
  std::optional<RowProgram> form = MatchRows(workload);
  return form ? MakeSketch(GpuRowsSketch(workload, std::move(*form), *target.gpu)) : nullptr;
}

}  // namespace tunesmith
