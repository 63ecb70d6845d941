#include "scheduler/thread_split.h"

#include <gtest/gtest.h>

#include "compiler/loops/builder.h"
#include "tests/harness/test_graph.h"

namespace tunesmith {
namespace {

constexpr int64_t kRows = 64;
constexpr int64_t kColumns = 128;

// Of a kernel whose tasks each write a block, and go along the rows of blocks.
ThreadSplit SplitOfBlocks(int64_t rows, int64_t columns, int threads) {
  LoopBuilder loops({{DType::kF32}}, {});
  const int64_t across = kColumns / columns;
  loops.Parallel(kRows / rows * across, [&](const Expr& task) {
    const Expr left = loops.Let("left", task % across * columns);
    loops.For("row", task / across * rows, (task / across + 1) * rows, [&](const Expr& row) {
      loops.For("vector", columns / 8, [&](const Expr& vector) {
        loops.Store(0, Ramp(row * kColumns + left + vector * 8, 1, 8),
                    Constant({DType::kF32, 8}, 0));
      });
    });
  });
  return SplitOf(std::move(loops).Finish(), DenseModel(kRows, 4, kColumns).tasks[0].workload,
                 threads);
}

TEST(ThreadSplitTest, ItFollowsTheThreadsSharesAndNotTheTasks) {
  EXPECT_EQ(SplitOfBlocks(kRows, kColumns, 2), ThreadSplit::kNone);
  EXPECT_EQ(SplitOfBlocks(8, kColumns, 1), ThreadSplit::kNone);
  EXPECT_EQ(SplitOfBlocks(8, kColumns, 2), ThreadSplit::kStretches);
  EXPECT_EQ(SplitOfBlocks(kRows, 16, 2), ThreadSplit::kInterleaved);
  EXPECT_EQ(SplitOfBlocks(32, 16, 2), ThreadSplit::kStretches);
  EXPECT_EQ(SplitOfBlocks(32, 16, 8), ThreadSplit::kInterleaved);
}

}  // namespace
}  // namespace tunesmith
