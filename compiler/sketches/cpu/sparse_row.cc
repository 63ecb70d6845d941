// One row times large constant weights, which takes as long as reading them. After a ReLU much of
// the row is zero, and the weights that meet a zero are not read.

#include <algorithm>
#include <cmath>

#include "compiler/forms/contraction.h"
#include "compiler/sketches/decisions.h"
#include "compiler/tiles/blocking.h"
#include "compiler/tiles/costs.h"
#include "compiler/tiles/long_sum.h"
#include "compiler/tiles/vector_nest.h"
#include "runtime/kernel.h"
#include "support/arithmetic.h"
#include "support/job.h"

namespace tunesmith {
namespace {

constexpr DType kFloat = DType::kF32;
constexpr int64_t kLine = runtime::kAlignment / sizeof(float);
// Smaller weights come from a cache, and narrower rows are fetched along with their neighbours.
constexpr int64_t kLeastWeights = 1 << 20;
constexpr int64_t kLeastWidth = 256;
constexpr int64_t kMaxDepth = kLongSum * kLongSum;  // The blocks are added in one sequence.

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
        width_(RoundUp(CeilDiv(columns_, panels_), kLine)),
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

class SparseRowSketch {
 public:
  static constexpr std::string_view kName = "sparse_row";
  static constexpr int kVersion = 2;

  struct Choices {
    int64_t panels;
    int64_t streams;
  };

  SparseRowSketch(Contraction form, Target target)
      : form_(std::move(form)),
        target_(std::move(target)),
        depth_(PointsIn(form_.nest.reduced)),
        columns_(*AsInteger(form_.column.extent)) {}

  Decisions<Choices> Declare() const {
    return {{"panels", &Choices::panels, UpTo(std::min<int64_t>(columns_ / kLeastWidth, 64))},
            {"streams", &Choices::streams, {4, 6, 8, 12, 16}}};
  }

  void Legalize(Choices&) const {}

  double EstimateCycles(const Choices& choices) const {
    constexpr double kRowStartCycles = 60;
    constexpr double kBestStreams = 12;
    const auto panels = static_cast<double>(choices.panels);
    const auto width = static_cast<double>(RoundUp(CeilDiv(columns_, choices.panels), kLine));
    const auto streams = static_cast<double>(choices.streams);
    const double bytes = width * sizeof(float);
    const double pace = 1 + 0.005 * std::abs(streams - kBestStreams);
    const double row =
        bytes * (kMemoryCyclesPerByte * pace + 2 * CyclesPerByte(target_, bytes) / streams) +
        kRowStartCycles;
    return 3 * depth_ +
           ParallelCycles(target_, panels * depth_ * (1 - kShareOfZeros) * row, choices.panels);
  }

  Program Lower(const Choices& choices) const {
    return SparseRowWriter(form_, target_, choices.panels, choices.streams).Write();
  }

 private:
  Contraction form_;
  Target target_;
  double depth_;
  int64_t columns_;
};

}  // namespace

std::unique_ptr<Sketch> FitSparseRow(const Workload& workload, const Target& target) {
  if (workload.stages.size() != 1) return nullptr;
  std::optional<Contraction> form = MatchContraction(workload, FirstFactor::kInPlace);
  if (!form || !form->rows.empty() || !form->batch.empty() || form->a.dtype() != kFloat ||
      form->b.dtype() != kFloat || !PacksAtCompileTime(workload, SourceOf(form->b)))
    return nullptr;
  const int64_t depth = *AsInteger(Product(ExtentsOf(form->nest.reduced)));
  const int64_t columns = *AsInteger(form->column.extent);
  if (columns < kLeastWidth || depth > kMaxDepth || depth * columns < kLeastWeights) return nullptr;
  return MakeSketch(SparseRowSketch(std::move(*form), target));
}

}  // namespace tunesmith
