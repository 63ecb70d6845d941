// Running sums and products. A team takes a line a stretch at a time: each member adds up a few
// neighbours, and the members then find what comes before them by shuffles.

#include <algorithm>
#include <bit>

#include "compiler/expr/size.h"
#include "compiler/routines/gpu_routines.h"
#include "compiler/tiles/gpu/threads.h"

namespace tunesmith {
namespace {

enum Buffer : uint8_t { kResult, kInput };

constexpr int64_t kRun = 4;  // Of neighbours.
constexpr int64_t kLeastThreads = 128;
constexpr int64_t kLargestTeam = 512;

class Cumulation {
 public:
  Cumulation(LoopBuilder& loops, const Node& routine)
      : loops_(loops),
        length_(routine.sizes[1]),
        inner_(routine.sizes[2]),
        lines_(routine.sizes[0] * inner_),
        exclusive_(IsInteger(routine.sizes[3], 1)),
        reversed_(IsInteger(routine.sizes[4], 1)),
        reducer_(IsInteger(routine.sizes[5], static_cast<int64_t>(runtime::Combination::kSum))
                     ? Reducer::kSum
                     : Reducer::kProduct),
        dtype_(routine.output()->dtype),
        none_(Identity(reducer_, {IsFloat(dtype_) ? DType::kF64 : dtype_})),
        team_size_(TeamSize()) {}

  void Write() const {
    const int64_t threads = std::max(team_size_, kLeastThreads);
    const int64_t teams = threads / team_size_;
    loops_.Launch({CeilDiv(lines_, teams), threads}, [&](const Expr& block, const Expr& thread) {
      const Team team{thread, threads, team_size_};
      const Expr line = loops_.Let("line", block * teams + team.Number());
      const Expr carried = loops_.Assignable("carried", none_);
      loops_.For("stretch", CeilDiv(length_, team_size_ * kRun), [&](const Expr& stretch) {
        AddStretch(team, line, (stretch * team_size_ + team.Member()) * kRun, carried);
      });
    });
  }

 private:
  struct Totals {
    Expr before;  // Of the members before this one.
    Expr all;
  };

  // A thread has a line to itself if there are enough side by side to keep a GPU busy. So it has
  // for a product of floats, which in another order could overflow where the CPU's does not.
  int64_t TeamSize() const {
    constexpr int64_t kManyLines = 4096;
    if ((IsFloat(dtype_) && reducer_ == Reducer::kProduct) ||
        (RangeOf(inner_).min >= kWarpSize && RangeOf(lines_).min >= kManyLines))
      return 1;
    const int64_t longest = std::clamp<int64_t>(RangeOf(length_).max, 1, kLargestTeam * kRun);
    return static_cast<int64_t>(std::bit_ceil<uint64_t>((longest + kRun - 1) / kRun));
  }

  void AddStretch(const Team& team, const Expr& line, const Expr& first,
                  const Expr& carried) const {
    Exprs places;
    Exprs insides;
    Exprs terms;
    Expr own = none_;
    for (int64_t offset = 0; offset < kRun; ++offset) {
      const Expr step = first + offset;
      const Expr along = reversed_ ? length_ - 1 - step : step;
      places.push_back(
          loops_.Let("at", (line / inner_ * length_ + along) * inner_ + line % inner_));
      insides.push_back(loops_.Let("inside", And(Less(line, lines_), Less(step, length_))));
      const Expr element = Load(kInput, dtype_, places.back(), insides.back(), Cast(dtype_, none_));
      terms.push_back(loops_.Let("term", Cast(none_.dtype(), element)));
      own = Combine(reducer_, own, terms.back());
    }
    const Totals totals = Scan(team, own);
    Expr total = loops_.Let("total", Combine(reducer_, carried, totals.before));
    for (int64_t offset = 0; offset < kRun; ++offset) {
      const Expr next = loops_.Let("total", Combine(reducer_, total, terms[offset]));
      loops_.If(insides[offset], [&] {
        loops_.Store(kResult, places[offset], Cast(dtype_, exclusive_ ? total : next));
      });
      total = next;
    }
    loops_.Assign(carried, team.size == 1 ? total : Combine(reducer_, carried, totals.all));
  }

  // A team that is larger than a warp is a whole block.
  Totals Scan(const Team& team, const Expr& own) const {
    if (team.size == 1) return {none_, own};
    Totals totals{none_, loops_.Let("own", own)};
    for (int64_t mask = 1; mask < std::min(team.size, kWarpSize); mask *= 2) {
      const Expr other = loops_.Exchange(totals.all, mask);
      const Expr is_later = Equal(team.thread / mask % 2, 1);
      totals = {
          loops_.Let("before", Combine(reducer_, Select(is_later, other, none_), totals.before)),
          loops_.Let("all", Combine(reducer_, totals.all, other))};
    }
    if (team.size <= kWarpSize) return totals;

    const int64_t warps = team.size / kWarpSize;
    const int shared = loops_.Shared(none_.dtype(), warps);
    const Expr warp = team.thread / kWarpSize;
    const Expr lane = team.thread % kWarpSize;
    loops_.If(Equal(lane, 0), [&] { loops_.Store(shared, warp, totals.all); });
    loops_.Barrier();
    const Expr of_warp = loops_.Let("warp", Load(shared, none_.dtype(), lane % warps));
    loops_.Barrier();
    const Team across{team.thread, team.block_size, warps};
    const Expr earlier =
        across.Reduce(loops_, reducer_, Select(Less(lane % warps, warp), of_warp, none_));
    return {Combine(reducer_, earlier, totals.before), across.Reduce(loops_, reducer_, of_warp)};
  }

  LoopBuilder& loops_;
  Expr length_;
  Expr inner_;
  Expr lines_;
  bool exclusive_;
  bool reversed_;
  Reducer reducer_;
  DType dtype_;
  Expr none_;  // The total of no terms. Those of floats are float64, as on the CPU.
  int64_t team_size_;
};

}  // namespace

void WriteCumulation(LoopBuilder& loops, const Node& routine) {
  Cumulation(loops, routine).Write();
}

}  // namespace tunesmith
