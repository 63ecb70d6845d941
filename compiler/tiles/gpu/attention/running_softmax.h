#pragma once

#include "compiler/loops/builder.h"
#include "compiler/tiles/gpu/threads.h"

namespace tunesmith {

// A row's sums over some of its keys, each of which counts with exp(logit - most).
struct PartialRow {
  Expr most;
  Expr sum;
  Exprs totals;  // Of the values: a vector for each piece of the columns.
};

// Such sums while more keys come. They shrink whenever a greater logit turns up.
class RunningSoftmax {
 public:
  RunningSoftmax(LoopBuilder& loops, DType dtype, const std::vector<Piece>& columns);

  // Gives the weights of a thread's logits. The team's other members have more of the same row.
  Exprs Weigh(const Exprs& logits, const Team& team);
  // Takes a total of the values under those weights.
  void Add(size_t piece, const Expr& total) const;
  // Takes the sums over other keys.
  void Merge(const PartialRow& other);

  // The sum is that of the thread's own weights.
  const PartialRow& row() const { return row_; }

 private:
  Expr Raise(const Expr& most);

  LoopBuilder& loops_;
  PartialRow row_;
  Expr shrink_;
};

// Partial rows in memory, by row and by the number of their part of the keys.
struct PartialRows {
  static constexpr int64_t kStatistics = 2;  // They follow a row's totals.

  void Store(LoopBuilder& loops, const Expr& part, const Expr& row, const PartialRow& sums,
             const std::vector<Piece>& columns, const Expr& with_statistics) const;
  // Merges a row's first parts.
  PartialRow Join(LoopBuilder& loops, const Expr& parts, const Expr& row,
                  const std::vector<Piece>& columns) const;

  int buffer;
  DType dtype;
  int64_t rows;
  int64_t width;
  int64_t pitch;
  Expr first = 0;  // The number in the buffer of part 0.
};

}  // namespace tunesmith
