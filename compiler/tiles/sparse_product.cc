#include "compiler/tiles/sparse_product.h"

#include <cmath>

#include "compiler/tiles/blocking.h"
#include "compiler/tiles/long_sum.h"
#include "compiler/tiles/vector_nest.h"
#include "runtime/kernel.h"
#include "support/arithmetic.h"

namespace tunesmith {
namespace {

constexpr DType kFloat = DType::kF32;
constexpr int64_t kLine = runtime::kAlignment / sizeof(float);

class SparseRowWriter {
 public:
  SparseRowWriter(const Contraction& form, const Target& target, int64_t panels, int64_t streams)
      : program_(form.workload),
        loops_(program_.loops()),
        form_(form),
        lanes_(target.lanes),
        depth_(*AsInteger(Product(ExtentsOf(form.nest.reduced)))),
        columns_(*AsInteger(form.column.extent)),
        panels_(panels),
        width_(SparsePanelWidth(columns_, panels_)),
        streams_(streams),
        weights_(program_.Pack(SourceOf(form.b), RowAt(panels_, 0) + depth_,
                               std::bind_front(&SparseRowWriter::Pack, this))),
        kept_(loops_.Scratch(DType::kI64, depth_ + streams_)),
        factors_(loops_.Scratch(kFloat, depth_ + streams_)),
        groups_(loops_.Scratch(DType::kI64, 1)),
        sums_(loops_.Scratch(kFloat, panels_ * width_)),
        totals_(loops_.Scratch(kFloat, panels_ * width_)) {}

  Program Write() && {
    ListWhatCounts();
    loops_.Parallel(panels_, [&](const Expr& panel) {
      const Expr first = loops_.Let("first", panel * width_);
      const auto for_vectors = [&](const LoopBuilder::IndexedBody& body) {
        loops_.For("vector", width_ / lanes_,
                   [&](const Expr& vector) { body(Ramp(first + vector * lanes_, 1, lanes_)); });
      };
      const Expr zero = Constant({kFloat}, 0);
      const Expr groups = loops_.Let("groups", Load(groups_, DType::kI64, 0));
      for_vectors([&](const Expr& at) { loops_.Store(totals_, at, zero); });
      loops_.For("block", (groups + (kLongSum - 1)) / kLongSum, [&](const Expr& block) {
        for_vectors([&](const Expr& at) { loops_.Store(sums_, at, zero); });
        loops_.For("group", block * kLongSum, Min((block + 1) * kLongSum, groups),
                   [&](const Expr& group) { AddGroup(panel, group * streams_); });
        for_vectors([&](const Expr& at) {
          loops_.Store(totals_, at, Load(totals_, kFloat, at) + Load(sums_, kFloat, at));
        });
      });
      const Expr end = Min(first + width_, columns_);
      loops_.For("vector", first / lanes_, end / lanes_,
                 [&](const Expr& vector) { Finish({vector * lanes_, lanes_}); });
      loops_.For("column", Max(end / lanes_ * lanes_, first), end,
                 [&](const Expr& column) { Finish({column}); });
    });
    return std::move(program_).Finish();
  }

 private:
  // Each panel ends with a row of zeros. After the last panel comes a mark for each row: zero, or
  // NaN if it has a weight that is not finite, which even a zero does not cancel.
  template <typename Index>
  Index RowAt(const Index& panel, const std::type_identity_t<Index>& row) const {
    return (panel * (depth_ + 1) + row) * width_;
  }

  Bindings DepthAt(const Expr& k) const { return PointAt(form_.nest.reduced, k); }

  // A line's worth of rows at a time, since the source may have them side by side.
  void Pack(LoopBuilder& loops, int source, int packed) const {
    loops.Parallel(CeilDiv(depth_ + 1, kLine), [&](const Expr& task) {
      loops.For("k", task * kLine, Min((task + 1) * kLine, depth_ + 1), [&](const Expr& k) {
        const Expr mark = loops.Assignable("mark", Constant({kFloat}, 0));
        loops.For(
            {{Variable("panel"), panels_}, {Variable("offset"), width_}}, [&](const Bindings& at) {
              const Expr column = at[0].second * width_ + at[1].second;
              const Expr index = Substitute(form_.b.arg(0),
                                            DepthAt(k) + Bindings{{form_.column.variable, column}});
              const Expr weight = loops.Let(
                  "weight",
                  Load(source, kFloat, index, And(Less(k, depth_), Less(column, columns_)), 0));
              loops.Store(packed, RowAt(at[0].second, k) + at[1].second, weight);
              loops.Assign(mark, Select(Less(Abs(weight), HUGE_VAL), mark, std::nan("")));
            });
        loops.If(Less(k, depth_), [&] { loops.Store(packed, RowAt(panels_, 0) + k, mark); });
      });
    });
  }

  // Every element is written, and one that does not count is overwritten: no branch to mispredict.
  void ListWhatCounts() {
    const Expr count = loops_.Assignable("count", Cast(DType::kI64, 0));
    loops_.For("k", depth_, [&](const Expr& k) {
      const Expr factor = loops_.Let("factor", Substitute(form_.a, DepthAt(k)));
      loops_.Store(kept_, count, k);
      loops_.Store(factors_, count, factor);
      const Expr mark = Load(weights_, kFloat, RowAt(panels_, 0) + k);
      loops_.Assign(count, count + Cast(DType::kI64, Not(Equal(factor + mark, 0))));
    });
    loops_.For("spare", streams_, [&](const Expr& spare) {
      loops_.Store(kept_, count + spare, Cast(DType::kI64, depth_));
      loops_.Store(factors_, count + spare, Constant({kFloat}, 0));
    });
    loops_.Store(groups_, 0, (count + (streams_ - 1)) / streams_);
  }

  // Several rows at once, since the memory system serves several streams faster than one.
  // Prefetching the next rows only slows it.
  void AddGroup(const Expr& panel, const Expr& first) {
    Exprs rows;
    Exprs factors;
    for (int64_t stream = 0; stream < streams_; ++stream) {
      rows.push_back(loops_.Let("row", RowAt(panel, Load(kept_, DType::kI64, first + stream))));
      factors.push_back(
          loops_.Let("factor", Broadcast(Load(factors_, kFloat, first + stream), lanes_)));
    }
    loops_.For("line", width_ / kLine, [&](const Expr& line) {
      for (const Piece& piece : CutIntoVectors(line * kLine, kLine, lanes_)) {
        Expr sum = Constant({kFloat, lanes_}, 0);
        for (int64_t stream = 0; stream < streams_; ++stream)
          sum = Fma(factors[stream],
                    Load(weights_, kFloat, Ramp(rows[stream] + piece.start, 1, lanes_)), sum);
        const Expr place = Ramp(panel * width_ + piece.start, 1, lanes_);
        loops_.Store(sums_, place, Load(sums_, kFloat, place) + sum);
      }
    });
  }

  void Finish(const Piece& piece) {
    StoreResults(loops_, form_.nest, form_.column.variable, piece, {},
                 Load(totals_, kFloat, Ramp(piece.start, 1, piece.lanes)));
  }

  ProgramBuilder program_;
  LoopBuilder& loops_;
  const Contraction& form_;
  int lanes_;
  int64_t depth_;
  int64_t columns_;
  int64_t panels_;
  int64_t width_;
  int64_t streams_;

  // Buffers.
  int weights_;
  int kept_;     // The positions along the depth that count,
  int factors_;  // and the row's elements there.
  int groups_;
  int sums_;  // Of one block of groups.
  int totals_;
};

}  // namespace

Program LowerSparseProduct(const Contraction& form, const Target& target, int64_t panels,
                           int64_t streams) {
  return SparseRowWriter(form, target, panels, streams).Write();
}

int64_t SparsePanelWidth(int64_t columns, int64_t panels) {
  return RoundUp(CeilDiv(columns, panels), kLine);
}

}  // namespace tunesmith
