#pragma once

#include <functional>

#include "compiler/loops/builder.h"
#include "support/arithmetic.h"

// How the rows, the columns and the depth of a product are cut up.

namespace tunesmith {

struct IndexRange {
  Expr begin;
  Expr end;
};

// One of `parts` nearly equal shares of the indices below `count`.
IndexRange ShareOf(LoopBuilder& loops, std::string_view name, const Expr& part, const Expr& parts,
                   const Expr& count);

// The point of `axes` that comes at `position` in row-major order.
Bindings PointAt(const Axes& axes, const Expr& position);

// Rows, a register tile's worth at a time.
class RowTiles {
 public:
  // These differ in height by at most one, so there is no thin remainder.
  static RowTiles Balanced(int64_t rows, int64_t count) {
    return {rows, CeilDiv(rows, count), count};
  }
  // The last of these overlaps the one before, or repeats its last row if it is the only one. The
  // count of rows may be known only at run time.
  static RowTiles Equal(const Expr& rows, int64_t height) { return {rows, height, std::nullopt}; }

  // For a buffer that has room for the rows up to the end of the last tile.
  static RowTiles Whole(const Expr& rows, int64_t height) {
    return Equal((rows + (height - 1)) / height * height, height);
  }
  // For rows that may be any number. The remainder goes in tiles of half the height, of which the
  // last may repeat its last row. No two share a row.
  static RowTiles Halving(const Expr& rows, int64_t height) {
    RowTiles tiles = Equal(rows, height);
    tiles.halving_ = true;
    return tiles;
  }

  Expr count() const;
  Expr FirstRow(const Expr& tile) const;

  // `body` is written once for each height, and gets the numbers of a tile's rows.
  using Body = std::function<void(const Expr& tile, const Exprs& rows)>;
  void ForEach(LoopBuilder& loops, const IndexRange& tiles, const Body& body) const;

 private:
  RowTiles(Expr rows, int64_t tallest, std::optional<int64_t> balanced)
      : rows_(std::move(rows)), tallest_(tallest), balanced_(balanced) {}

  void ForWholeAndHalves(LoopBuilder& loops, const IndexRange& tiles, const Body& body) const;

  Expr rows_;
  int64_t tallest_;
  std::optional<int64_t> balanced_;  // Their count.
  bool halving_ = false;
};

// Columns, a few vectors at a time. The last panel may be narrower.
struct Panels {
  int64_t columns;
  int64_t width;
  // If given, the columns are so many instead. All panels are then whole, and a vector that would
  // pass the end is moved back. So there are no panels, if the columns do not fill one vector.
  Expr overlapped;
  int lanes = 1;

  int64_t count() const { return CeilDiv(columns, width); }  // Unless they are overlapped.
  Expr CountAtRunTime() const;

  // The first column of a vector that starts `within` a panel.
  Expr ColumnOf(const Expr& panel, const Expr& within) const;

  // `body` is written once for each width.
  using Body = std::function<void(const Expr& panel, int64_t width)>;
  void ForEach(LoopBuilder& loops, const IndexRange& panels, const Body& body) const;
};

// The depth, in equal parts that a cache can hold.
struct Slices {
  explicit Slices(const Axes& whole);
  // `steps` is some whole inner axes times a divisor of the next. An open depth is one slice.
  Slices(Axes whole, int64_t steps);

  Axes depth;
  int64_t length;
  int64_t count;
  Axes within;  // The innermost axes, which make up a slice. The first may be only part of one.
};

}  // namespace tunesmith
