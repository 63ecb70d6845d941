#pragma once

#include "compiler/tiles/paired/inputs.h"

namespace tunesmith {

// Finds the results of a paired product that cannot be trusted.
//
// A plain product's rounding error follows its terms. This one's follows the norms of the row and
// the column, which can be far larger: when an outlier meets a weight of zero, say. So each row has
// a limit, the least size that results must have for its error to be small beside them. Any one
// result may be small by chance, but a row is doubted
//
//  - in all panels, if all its own results are below its limit; and
//  - in one panel, if some column there has only smaller results, and only smaller terms.
//
// A row or a column that is not finite fails these tests.
//
// A limit is in the units of a scaled row and a scaled column. To compare rows, each is turned into
// a bar: the same in the row's own units. A panel's room is the size of its least column, in those
// units too. The loudest row is that with the highest bar.
class PairedGuard {
 public:
  // Writes code for the top of the kernel.
  PairedGuard(LoopBuilder& loops, const BlockedProduct& product, const ProductChoices& choices,
              const PairedInputs& inputs, const PairedWeights& weights);

  void SetLimit(const Expr& row, const PairedInputs::Scaled& scaled) const;
  // Takes sums of the scaled row and columns.
  void WatchRow(const Expr& row, const Exprs& sums) const;
  // Takes sums of the rows as they were, and the scaled columns.
  void WatchColumns(const Expr& worker, const Piece& columns, const Exprs& sums) const;

  // After all the results have been watched. Raises the bars of the rows that fail the first test
  // to infinity, and returns false if no row can be doubted.
  Expr Conclude() const;
  // After that: a row is doubted in a panel if its bar is higher than the room there.
  Expr RoomIn(const Expr& panel) const;
  Expr HighestBar(const Expr& begin, const Expr& end) const;

 private:
  Expr LeastColumn(const Expr& panel, bool by_terms) const;
  Expr TermsOfLoudestRow(const Expr& panel, const Expr& vector) const;

  LoopBuilder& loops_;
  const BlockedProduct& product_;
  const PairedInputs& inputs_;
  const PairedWeights& weights_;
  Panels panels_;
  Expr rows_;
  int64_t sequence_;  // The most terms that are added in one.
  int64_t columns_;   // With those that fill up the last panel.
  // Buffers.
  int limits_;   // [row], for a scaled row and column. It becomes 0 once a result has passed it.
  int bars_;     // [row]: the same for a scaled column alone.
  int largest_;  // [thread, column]
  int loudest_;  // The row with the highest bar,
  int noise_;    // and the most that its error can be.
};

}  // namespace tunesmith
