#pragma once

#include "compiler/loops/builder.h"
#include "compiler/loops/vectorize.h"
#include "compiler/tiles/gpu/attention/tiling.h"

namespace tunesmith {

class SharedMatrix {
 public:
  // A matrix in a tensor.
  struct Source {
    Expr load;
    Axis row;
    Axis column;
  };

  SharedMatrix(LoopBuilder& loops, const SharedShape& shape);

  const SharedShape& shape() const { return shape_; }
  int buffer() const { return buffer_; }
  Expr IndexOf(const Expr& row, const Expr& column) const { return row * shape_.pitch() + column; }
  Expr Read(const Expr& row, const Piece& columns) const;

  // Has the block's threads start to copy the rows from `first` on, which is a multiple of their
  // count and a row of the source. What the source lacks is zero.
  void Fill(const Source& source, const Expr& first, const Expr& thread, int64_t threads) const;

 private:
  LoopBuilder& loops_;
  SharedShape shape_;
  int buffer_;
};

}  // namespace tunesmith
