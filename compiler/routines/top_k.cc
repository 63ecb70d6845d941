// The best k of each row, by a bitonic network that drops the worse half wherever it merges two
// runs of k. Blocks take parts of a long row, and a second launch finds the best of their best.

#include <algorithm>
#include <bit>

#include "compiler/expr/size.h"
#include "compiler/routines/gpu_routines.h"
#include "compiler/tiles/gpu/threads.h"

namespace tunesmith {
namespace {

enum Buffer : uint8_t { kBest, kRoom, kKeys };

constexpr int64_t kMostThreads = 1024;
constexpr int64_t kSharedSlots = 2048;  // They take at most 32 KiB.
// Blocks that sort in scratch take rows in turn, so that it does not grow with those.
constexpr int64_t kMostBlocksInScratch = 128;

int64_t PowerOfTwoFrom(int64_t least) {
  return static_cast<int64_t>(std::bit_ceil<uint64_t>(least));
}
int Log2(int64_t power) { return std::countr_zero<uint64_t>(power); }

// The lower rank is the better, and then the lower index.
struct Entry {
  Expr rank;
  Expr index;

  Expr Beats(const Entry& other) const {
    return Or(Less(rank, other.rank), And(Equal(rank, other.rank), Less(index, other.index)));
  }
};

// An unsigned integer that is ordered as the keys are: NaN is the largest, and the zeros are equal.
Expr RankOf(const Expr& key, bool largest_first) {
  const int bits = 8 * SizeOf(key.dtype());
  const DType dtype = bits == 32 ? DType::kU32 : DType::kU64;
  const Expr ones = Cast(dtype, -1);
  const Expr sign = ShiftLeft(Cast(dtype, 1), bits - 1);
  Expr rank = Bitcast(dtype, key);
  if (IsFloat(key.dtype())) {
    rank = Select(IsNan(key), ones, Select(Less(key, 0), Xor(rank, ones), Or(rank, sign)));
  } else if (IsSigned(key.dtype())) {
    rank = Xor(rank, sign);
  }
  return largest_first ? Xor(rank, ones) : rank;
}

// Entries in a buffer of ranks and one of indices.
struct Entries {
  int ranks;
  int indices;
  Entry worst;  // It loses to any real one.
  Expr first = 0;

  Entry At(const Expr& slot, const Expr& inside = Bool(true)) const {
    return {Load(ranks, worst.rank.dtype(), first + slot, inside, worst.rank),
            Load(indices, worst.index.dtype(), first + slot, inside, worst.index)};
  }
  void Set(LoopBuilder& loops, const Expr& slot, const Entry& entry) const {
    loops.Store(ranks, first + slot, entry.rank);
    loops.Store(indices, first + slot, entry.index);
  }
};

// A block's slots, which it sorts until the first `kept` have the best in order. Both counts are
// powers of two.
struct Tournament {
  LoopBuilder& loops;
  Expr thread;
  int64_t threads;
  Entries entries;
  int64_t slots;
  int64_t kept;

  // Goes through `count` candidates. After the first round, the best so far stay in their slots.
  void Run(const Expr& count, const std::function<Entry(const Expr& position)>& candidate) const {
    const int64_t fresh = std::max<int64_t>(slots - kept, 1);
    const Expr rounds = Canonical(CeilDiv(Max(count - slots, 0), fresh) + 1);
    loops.For("round", rounds, [&](const Expr& round) {
      ForEach(slots, [&](const Expr& slot) {
        loops.If(Or(Equal(round, 0), LessEqual(kept, slot)),
                 [&] { entries.Set(loops, slot, candidate(round * fresh + slot)); });
      });
      loops.Barrier();
      Sort();
    });
  }

  void ForEach(int64_t count, const LoopBuilder::IndexedBody& body) const {
    ForEveryNth(loops, thread, threads, count, 1, body);
  }

  void Sort() const {
    loops.For("level", Log2(kept), [&](const Expr& level) {
      Mirror(slots, kept, loops.Let("run", TwoTo(level)));
      Settle(slots, kept, level);
    });
    for (int64_t spacing = kept; spacing < slots; spacing *= 2) {
      const int64_t live = slots / spacing * kept;
      Mirror(live, spacing, Cast(DType::kI32, kept));
      Settle(live / 2, spacing * 2, Log2(kept));
    }
  }

  // Of each two sorted runs, leaves the better half in the first. Each half then rises and falls.
  void Mirror(int64_t live, int64_t spacing, const Expr& run) const {
    Order(live, spacing, run, run * 2 - 1);
  }

  // Sorts such halves, of 2^levels entries.
  void Settle(int64_t live, int64_t spacing, const Expr& levels) const {
    loops.For("pass", levels, [&](const Expr& pass) {
      const Expr distance = loops.Let("distance", TwoTo(levels - 1 - pass));
      Order(live, spacing, distance, distance);
    });
  }

  // Among `live` entries, in runs of `kept` that start `spacing` apart, orders each whose number
  // lacks `bit` with the one that differs from it in `mask`.
  void Order(int64_t live, int64_t spacing, const Expr& bit, const Expr& mask) const {
    const auto slot_of = [&](const Expr& number) {
      const Expr gaps = ShiftRight(number, Log2(kept)) * (spacing - kept);
      return loops.Let("slot", Cast(DType::kI64, number + gaps));
    };
    const auto held = [&](const Entry& entry) {
      return Entry{loops.Let("rank", entry.rank), loops.Let("index", entry.index)};
    };
    ForEach(live / 2, [&](const Expr& position) {
      const Expr pair = Cast(DType::kI32, position);
      const Expr number = loops.Let("number", pair * 2 - And(pair, bit - 1));
      const Expr low = slot_of(number);
      const Expr high = slot_of(Xor(number, mask));
      const Entry first = held(entries.At(low));
      const Entry second = held(entries.At(high));
      loops.If(second.Beats(first), [&] {
        entries.Set(loops, low, second);
        entries.Set(loops, high, first);
      });
    });
    loops.Barrier();
  }

  static Expr TwoTo(const Expr& power) {
    return Elementwise(Op::kShiftLeft, {Cast(DType::kI32, 1), Cast(DType::kI32, power)});
  }
};

class TopK {
 public:
  TopK(LoopBuilder& loops, const Node& routine)
      : loops_(loops),
        rows_(routine.sizes[0]),
        length_(routine.sizes[1]),
        k_(routine.sizes[2]),
        largest_first_(IsInteger(routine.sizes[3], 1)),
        dtype_(routine.inputs[0]->dtype),
        kept_(PowerOfTwoFrom(std::max<int64_t>(RangeOf(k_).max, 1))),
        worst_{Cast(SizeOf(dtype_) == 4 ? DType::kU32 : DType::kU64, -1),
               Cast(RangeOf(length_).max <= UINT32_MAX ? DType::kU32 : DType::kU64, -1)} {}

  void Write() const {
    if (IsInteger(k_, 0)) return;
    const auto to_result = [&](const Tournament& sorted, const Expr& row) {
      sorted.ForEach(kept_, [&](const Expr& slot) {
        loops_.If(Less(slot, k_), [&] {
          loops_.Store(kBest, row * k_ + slot, Cast(DType::kI64, sorted.entries.At(slot).index));
        });
      });
    };
    const auto whole_row = [&](const Expr& row, const Expr& at) { return Key(row, at, length_); };
    const int64_t most_parts = kSharedSlots / kept_;
    // One launch takes rows that fit a block, or that are enough to keep every block busy.
    const Expr in_parts = Canonical(
        And(Bool(most_parts > 1), And(Less(kSharedSlots, length_), Less(rows_, kManyRows))));
    Launch(Select(in_parts, 0, rows_), RangeOf(length_).max, length_, whole_row, to_result);
    if (IsInteger(in_parts, 0)) return;

    const Expr parts = Clamp(CeilDiv(length_, kSharedSlots), 1, most_parts);
    const Expr share = (length_ + parts - 1) / parts;
    const Expr rows = Select(in_parts, rows_, 0);
    const Entries winners = InScratch(rows * parts * kept_);
    Launch(
        rows * parts, kSharedSlots + 1, share,
        [&](const Expr& task, const Expr& at) {
          const Expr first = task % parts * share;
          return Key(task / parts, first + at, Min(first + share, length_));
        },
        [&](const Tournament& sorted, const Expr& task) {
          sorted.ForEach(kept_, [&](const Expr& slot) {
            winners.Set(loops_, task * kept_ + slot, sorted.entries.At(slot));
          });
        });
    Launch(
        rows, RangeOf(parts).max * kept_, parts * kept_,
        [&](const Expr& row, const Expr& at) {
          return winners.At(row * parts * kept_ + at, Less(at, parts * kept_));
        },
        to_result);
  }

 private:
  static constexpr int64_t kManyRows = 256;

  Entry Key(const Expr& row, const Expr& position, const Expr& end) const {
    const Expr inside = loops_.Let("inside", Less(position, end));
    const Expr key = loops_.Let("key", Load(kKeys, dtype_, row * length_ + position, inside, 0));
    return {Select(inside, RankOf(key, largest_first_), worst_.rank),
            Select(inside, Cast(worst_.index.dtype(), position), worst_.index)};
  }

  Entries InScratch(const Expr& count) const {
    return {loops_.Scratch(worst_.rank.dtype(), count), loops_.Scratch(worst_.index.dtype(), count),
            worst_};
  }

  // A tournament for each task, among `count` candidates, which are at most `most`.
  void Launch(const Expr& tasks, int64_t most, const Expr& count,
              const std::function<Entry(const Expr& task, const Expr& position)>& candidate,
              const std::function<void(const Tournament&, const Expr& task)>& deliver) const {
    const int64_t slots =
        PowerOfTwoFrom(std::clamp(most, kept_, std::max(kSharedSlots, 2 * kept_)));
    const int64_t threads = std::clamp(slots / 2, kWarpSize, kMostThreads);
    const auto run = [&](const Entries& entries, const Expr& thread, const Expr& task) {
      const Tournament tournament{loops_, thread, threads, entries, slots, kept_};
      tournament.Run(count, [&](const Expr& position) { return candidate(task, position); });
      deliver(tournament, task);
    };
    if (slots <= kSharedSlots) {
      return loops_.Launch({tasks, threads}, [&](const Expr& block, const Expr& thread) {
        run({loops_.Shared(worst_.rank.dtype(), slots), loops_.Shared(worst_.index.dtype(), slots),
             worst_},
            thread, block);
      });
    }
    const Expr blocks = Min(tasks, kMostBlocksInScratch);
    Entries entries = InScratch(blocks * slots);
    loops_.Launch({blocks, threads}, [&](const Expr& block, const Expr& thread) {
      entries.first = block * slots;
      loops_.For("turn", (tasks - block + blocks - 1) / blocks, [&](const Expr& turn) {
        run(entries, thread, turn * blocks + block);
        loops_.Barrier();
      });
    });
  }

  LoopBuilder& loops_;
  Expr rows_;
  Expr length_;
  Expr k_;
  bool largest_first_;
  DType dtype_;
  int64_t kept_;
  Entry worst_;
};

}  // namespace

void WriteTopK(LoopBuilder& loops, const Node& routine) { TopK(loops, routine).Write(); }

}  // namespace tunesmith
