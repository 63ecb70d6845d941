#include "compiler/tiles/gpu/parts.h"

#include <algorithm>

#include "compiler/expr/size.h"
#include "compiler/tiles/gpu/costs.h"
#include "compiler/tiles/gpu/threads.h"
#include "runtime/cuda/image.h"
#include "support/arithmetic.h"

namespace tunesmith {
namespace {

using runtime::kArrivalCounters;

// The parts whose totals are on their way from memory at once.
int64_t PartsAtOnce(int64_t words) { return std::clamp<int64_t>(32 / words, 1, 8); }

}  // namespace

Expr IsLastBlock(LoopBuilder& loops, const Expr& counter, int64_t count, const Expr& thread) {
  const int verdict = loops.Shared(DType::kBool, 1);
  loops.Barrier();
  loops.If(Equal(thread, 0), [&] { loops.Store(verdict, 0, loops.Arrive(counter, count)); });
  loops.Barrier();
  return Load(verdict, DType::kBool, 0);
}

void SplitLaunch::Write(LoopBuilder& loops, const Reduce& reduce, const Finish& finish) const {
  if (parts == 1) {
    return loops.Launch(tiles, [&](const Expr& tile, const Expr& thread) {
      const Exprs totals = reduce(tile, 0, thread);
      finish(tile, thread, [&](const Expr&) -> const Exprs& { return totals; });
    });
  }
  // Where there are more tiles than counters, those that share a counter go to the same blocks.
  const bool few = RangeOf(tiles.blocks).max <= kArrivalCounters;
  const Expr counters = few ? tiles.blocks : Min(tiles.blocks, kArrivalCounters);
  const auto body = [&](const Expr& block, const Expr& thread) {
    const Expr counter = loops.Let("counter", block / parts);
    const auto for_tiles = [&](const LoopBuilder::IndexedBody& work) {
      if (few) return work(counter);
      loops.For("turn", CeilDiv(tiles.blocks - counter, kArrivalCounters), [&](const Expr& turn) {
        work(loops.Let("tile", turn * kArrivalCounters + counter));
        loops.Barrier();
      });
    };
    Exprs own;
    int buffer = 0;
    const auto place = [&](const Expr& tile, const Expr& part, size_t index) {
      const Expr vector = ((tile * parts + part) * own.size() + index) * tiles.threads + thread;
      return Ramp(vector * own[0].lanes(), 1, own[0].lanes());
    };
    for_tiles([&](const Expr& tile) {
      own = reduce(tile, block % parts, thread);
      buffer = loops.Scratch(own[0].dtype(),
                             tiles.blocks * parts * own.size() * tiles.threads * own[0].lanes());
      for (size_t index = 0; index < own.size(); ++index)
        loops.Store(buffer, place(tile, block % parts, index), own[index]);
    });
    loops.If(IsLastBlock(loops, counter, parts, thread), [&] {
      for_tiles([&](const Expr& tile) {
        finish(tile, thread, [&](const Expr& part) {
          Exprs totals;
          for (const Expr& like : own)
            totals.push_back(Load(buffer, like.dtype(), place(tile, part, totals.size())));
          return totals;
        });
      });
    });
  };
  loops.Launch({counters * parts, tiles.threads, tiles.resident}, body);
}

Exprs SplitLaunch::Sum(LoopBuilder& loops, const TotalsOfPart& totals) const {
  Exprs sums = totals(0);
  if (parts == 1) return sums;
  for (Expr& sum : sums) sum = loops.Assignable("sum", sum);
  const int64_t unroll = PartsAtOnce(std::ssize(sums) * sums[0].lanes());
  loops.UnrolledFor("part", parts - 1, unroll, [&](const Expr& before) {
    const Exprs more = totals(before + 1);
    for (size_t index = 0; index < sums.size(); ++index)
      loops.Assign(sums[index], sums[index] + more[index]);
  });
  return sums;
}

double SplitLaunch::JoiningCycles(int64_t parts, int64_t words) {
  if (parts == 1) return 0;
  // Two fences and an atomic, then the loads, all of which meet in the second cache.
  const int64_t trips = 4 + CeilDiv(parts, PartsAtOnce(words)) * CeilDiv(words, 32);
  return static_cast<double>(trips) * kMemoryLatency / 2;
}

}  // namespace tunesmith
