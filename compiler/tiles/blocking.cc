#include "compiler/tiles/blocking.h"

#include "compiler/expr/size.h"

namespace tunesmith {
namespace {

int64_t CountOf(const Axes& axes) { return AsInteger(Product(ExtentsOf(axes))).value(); }

bool IsNoneOrAtLeast(const Expr& count, int64_t least) {
  return least == 1 || RangeOf(count).min >= least ||
         (count.op() == Op::kMul && AsInteger(count.arg(1)) >= least);
}

// Runs `body` over a range whose indices below `split` are of one kind, and the rest of another.
void ForEitherKind(LoopBuilder& loops, std::string_view name, const IndexRange& range,
                   int64_t split, int64_t count,
                   const std::function<void(const Expr& index, bool first_kind)>& body) {
  const auto first = [&](const Expr& index) { body(index, true); };
  const auto second = [&](const Expr& index) { body(index, false); };
  if (split > 0)
    loops.For(name, range.begin, split == count ? range.end : Min(range.end, split), first);
  if (split < count)
    loops.For(name, split == 0 ? range.begin : Max(range.begin, split), range.end, second);
}

}  // namespace

IndexRange ShareOf(LoopBuilder& loops, std::string_view name, const Expr& part, const Expr& parts,
                   const Expr& count) {
  if (IsInteger(parts, 1)) return {0, count};
  const Expr begin = loops.Let(name, part * count / parts);
  return {begin, Same(count, parts) ? begin + 1 : loops.Let(name, (part + 1) * count / parts)};
}

Bindings PointAt(const Axes& axes, const Expr& position) {
  return Bind(VariablesOf(axes), Unravel(position, ExtentsOf(axes)));
}

Expr RowTiles::count() const {
  return balanced_ ? Expr(*balanced_) : (rows_ + tallest_ - 1) / tallest_;
}

Expr RowTiles::FirstRow(const Expr& tile) const {
  return balanced_ ? tile * (rows_ / *balanced_) + Min(tile, rows_ % *balanced_) : tile * tallest_;
}

void RowTiles::ForEach(LoopBuilder& loops, const IndexRange& tiles, const Body& body) const {
  if (halving_) return ForWholeAndHalves(loops, tiles, body);
  if (!balanced_) {
    const auto for_tiles = [&](const std::function<Expr(const Expr& row)>& limited) {
      loops.For("tile", tiles.begin, tiles.end, [&](const Expr& tile) {
        const Expr first = loops.Let("row", Max(Min(FirstRow(tile), rows_ - tallest_), 0));
        Exprs rows;
        for (int64_t row = 0; row < tallest_; ++row) rows.push_back(limited(first + row));
        body(tile, rows);
      });
    };
    return loops.If(
        IsNoneOrAtLeast(rows_, tallest_) ? Bool(true) : LessEqual(tallest_, rows_),
        [&] { for_tiles(std::identity()); },
        [&] { for_tiles([&](const Expr& row) { return loops.Let("row", Min(row, rows_ - 1)); }); });
  }
  const int64_t taller = *AsInteger(rows_) % *balanced_;
  ForEitherKind(loops, "tile", tiles, taller, *balanced_, [&](const Expr& tile, bool is_taller) {
    const int64_t height = *AsInteger(rows_) / *balanced_ + (is_taller ? 1 : 0);
    Exprs rows;
    for (int64_t row = 0; row < height; ++row)
      rows.push_back(tile * height + (is_taller ? 0 : taller) + row);
    body(tile, rows);
  });
}

void RowTiles::ForWholeAndHalves(LoopBuilder& loops, const IndexRange& tiles,
                                 const Body& body) const {
  const int64_t half = CeilDiv(tallest_, 2);
  const Expr whole = loops.Let("whole", rows_ / tallest_);
  loops.For("tile", tiles.begin, Min(tiles.end, whole), [&](const Expr& tile) {
    Exprs rows;
    for (int64_t row = 0; row < tallest_; ++row) rows.push_back(FirstRow(tile) + row);
    body(tile, rows);
  });
  if (tallest_ == 1) return;
  const Expr rest = Select(And(LessEqual(tiles.begin, whole), Less(whole, tiles.end)),
                           rows_ - FirstRow(whole), 0);
  loops.For("half", (rest + (half - 1)) / half, [&](const Expr& index) {
    Exprs rows;
    for (int64_t row = 0; row < half; ++row)
      rows.push_back(loops.Let("row", Min(FirstRow(whole) + index * half + row, rows_ - 1)));
    body(whole, rows);
  });
}

Expr Panels::CountAtRunTime() const {
  if (!overlapped.defined()) return count();
  return Select(Less(overlapped, lanes), 0, (overlapped + (width - 1)) / width);
}

Expr Panels::ColumnOf(const Expr& panel, const Expr& within) const {
  const Expr column = panel * width + within;
  return overlapped.defined() ? Min(column, overlapped - lanes) : column;
}

void Panels::ForEach(LoopBuilder& loops, const IndexRange& panels, const Body& body) const {
  if (overlapped.defined())
    return loops.For("panel", panels.begin, panels.end,
                     [&](const Expr& panel) { body(panel, width); });
  ForEitherKind(
      loops, "panel", panels, columns / width, count(),
      [&](const Expr& panel, bool whole) { body(panel, whole ? width : columns % width); });
}

Slices::Slices(const Axes& whole) : Slices(whole, CountOf(whole)) {}

Slices::Slices(Axes whole, int64_t steps) : depth(std::move(whole)), length(steps), count(1) {
  if (!AsInteger(Product(ExtentsOf(depth)))) {
    within = depth;
    return;
  }
  count = CountOf(depth) / steps;
  for (auto axis = depth.rbegin(); axis != depth.rend() && (steps > 1 || within.empty()); ++axis) {
    const int64_t extent = std::min(steps, *AsInteger(axis->extent));
    within.insert(within.begin(), {axis->variable, extent});
    steps /= extent;
  }
}

}  // namespace tunesmith
