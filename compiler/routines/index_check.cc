#include <algorithm>
#include <bit>

#include "compiler/expr/size.h"
#include "compiler/routines/gpu_routines.h"
#include "compiler/tiles/gpu/threads.h"

namespace tunesmith {
namespace {

enum Buffer : uint8_t { kSafe, kReport, kIndices };

constexpr int64_t kMostThreads = 1024;
constexpr int64_t kShare = 16 * kMostThreads;  // More indices are shared among blocks.
constexpr int64_t kMostBlocks = 256;

class IndexCheck {
 public:
  IndexCheck(LoopBuilder& loops, const Node& routine, bool count_from_end)
      : loops_(loops),
        bounds_(routine.sizes.begin() + 2, routine.sizes.end()),
        count_(routine.sizes[0] * routine.sizes[1]),
        count_from_end_(count_from_end),
        names_culprit_(!IsInteger(routine.outputs[kReport]->shape[0], 1)),
        threads_(
            std::bit_ceil<uint64_t>(std::clamp(RangeOf(count_).max, kWarpSize, kMostThreads))) {}

  // The first launch is left out where one block will do.
  void Write() const {
    const Expr is_shared = Canonical(Less(kShare, count_));
    const Expr blocks = Select(is_shared, Min(CeilDiv(count_, kShare), kMostBlocks), 0);
    const int firsts = loops_.Scratch(DType::kI64, kMostBlocks);
    loops_.Launch({blocks, threads_}, [&](const Expr& block, const Expr& thread) {
      const Expr first = Least(thread, CheckEach(block * threads_ + thread, blocks * threads_));
      loops_.If(Equal(thread, 0), [&] { loops_.Store(firsts, block, first); });
    });
    loops_.Launch({1, threads_}, [&](const Expr&, const Expr& thread) {
      const Expr own =
          loops_.Assignable("own", Load(firsts, DType::kI64, thread, Less(thread, blocks), count_));
      loops_.If(Not(is_shared), [&] { loops_.Assign(own, CheckEach(thread, threads_)); });
      const Expr first = Least(thread, own);
      loops_.If(Equal(thread, 0), [&] { Report(first); });
    });
  }

 private:
  // Returns the position of the first that is out of range, or else the count.
  Expr CheckEach(const Expr& start, const Expr& stride) const {
    const Expr first = loops_.Assignable("first", Cast(DType::kI64, count_));
    loops_.For("round", (count_ - start + stride - 1) / stride, [&](const Expr& round) {
      const Expr at = loops_.Let("at", round * stride + start);
      const Expr index = loops_.Let("index", Load(kIndices, DType::kI64, at));
      const Expr bound = BoundAt(at);
      const Expr fits =
          loops_.Let("fits", count_from_end_ ? And(LessEqual(-bound, index), Less(index, bound))
                                             : And(LessEqual(0, index), LessEqual(index, bound)));
      loops_.Store(kSafe, at, Select(fits, Select(Less(index, 0), index + bound, index), 0));
      loops_.Assign(first, Select(fits, first, Min(first, at)));
    });
    return first;
  }

  Expr BoundAt(const Expr& at) const {
    Expr bound = bounds_[0];
    for (size_t axis = 1; axis < bounds_.size(); ++axis)
      bound = Select(Equal(at % bounds_.size(), axis), bounds_[axis], bound);
    return bound;
  }

  Expr Least(const Expr& thread, const Expr& own) const {
    return Team{thread, threads_, threads_}.Reduce(loops_, Reducer::kMin, own);
  }

  void Report(const Expr& first) const {
    const Expr failed = Less(first, count_);
    loops_.Store(kReport, 0, Cast(DType::kI64, Not(failed)));
    if (!names_culprit_) return;
    loops_.Store(kReport, 1, Load(kIndices, DType::kI64, first, failed, 0));
    loops_.Store(kReport, 2, Cast(DType::kI64, BoundAt(first)));
  }

  LoopBuilder& loops_;
  Exprs bounds_;
  Expr count_;
  bool count_from_end_;
  bool names_culprit_;
  int64_t threads_;
};

}  // namespace

void WriteIndexCheck(LoopBuilder& loops, const Node& routine, bool count_from_end) {
  IndexCheck(loops, routine, count_from_end).Write();
}

}  // namespace tunesmith
