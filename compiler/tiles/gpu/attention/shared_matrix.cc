#include "compiler/tiles/gpu/attention/shared_matrix.h"

#include <numeric>

#include "compiler/tiles/gpu/threads.h"

namespace tunesmith {

SharedMatrix::SharedMatrix(LoopBuilder& loops, const SharedShape& shape)
    : loops_(loops),
      shape_(shape),
      buffer_(loops.Shared(shape.dtype, shape.rows * shape.pitch())) {}

Expr SharedMatrix::Read(const Expr& row, const Piece& columns) const {
  return Load(buffer_, shape_.dtype, Ramp(IndexOf(row, columns.start), 1, columns.lanes));
}

// Neighbouring threads follow the source, which may lie column by column.
void SharedMatrix::Fill(const Source& source, const Expr& first, const Expr& thread,
                        int64_t threads) const {
  constexpr int64_t kUnderWay = 8;
  const auto is_dense = [&](const Axis& axis) {
    return FixedStrideOf(source.load.arg(0), axis.variable) == 1;
  };
  const bool by_rows = is_dense(source.column) || !is_dense(source.row);
  const int64_t columns = *AsInteger(source.column.extent);
  const auto lanes = static_cast<int>(
      is_dense(source.column) ? std::gcd(columns, kWidestAccess / SizeOf(shape_.dtype)) : 1);
  const int64_t count = shape_.rows * shape_.width / lanes;
  const int64_t inner = by_rows ? shape_.width / lanes : shape_.rows;
  const Expr present =
      IsInteger(source.row.extent % shape_.rows, 0)
          ? Expr(shape_.rows)
          : loops_.Let("present", Clamp(source.row.extent - first, 0, shape_.rows));

  const auto copy = [&](const Expr& round) {
    // Where a round takes whole lines, a thread's places are a constant apart.
    const Expr number = round * threads + thread;
    const bool is_even = threads % inner == 0;
    const Expr line = is_even ? thread / inner + round * (threads / inner) : number / inner;
    const Expr within = (is_even ? thread : number) % inner;
    const Expr& row = by_rows ? line : within;
    const Expr column = by_rows ? within * lanes : line;
    const Expr inside = And(IsInteger(present, shape_.rows) ? Bool(true) : Less(row, present),
                            columns == shape_.width ? Bool(true) : Less(column, columns));
    const Expr load = Vectorize(source.load, source.column.variable, {column, lanes},
                                {{source.row.variable, first + row}});
    loops_.StoreAsync(buffer_, Ramp(IndexOf(row, column), 1, lanes),
                      Cast(shape_.dtype, FilledUnless(inside, load)));
  };
  loops_.UnrolledFor("round", count / threads, kUnderWay, copy);
  if (count % threads != 0)
    loops_.If(Less(thread, count % threads), [&] { copy(count / threads); });
}

}  // namespace tunesmith
