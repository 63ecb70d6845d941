// A block sweeps over its keys once, with a running softmax between the two products. Where a row's
// weights are not its shares, a second sweep then finds them by their definition.

#include "compiler/tiles/gpu/attention/block.h"

#include <cmath>

#include "compiler/expr/size.h"
#include "compiler/tiles/gpu/attention/running_softmax.h"
#include "compiler/tiles/gpu/attention/warp_products.h"
#include "compiler/tiles/gpu/parts.h"
#include "compiler/tiles/vector_nest.h"

namespace tunesmith {
namespace {

using ByRow = WarpProducts::ByRow;

PartialRows PartialsIn(int buffer, const AttentionLayout& layout) {
  return {buffer, layout.partials.dtype, layout.queries.rows, layout.values.width,
          layout.partials.pitch()};
}

// Scores are rounded sums anyway, and dividing each would take as long as its two products do on
// tensor cores.
Expr WithReciprocals(const Expr& logit, const Attention& form) {
  return Rewrite(logit, [&](const Expr& e) {
    const bool scales = e.op() == Op::kDiv && IsFloat(e.dtype()) &&
                        DependsOn(e.arg(0), form.score) && !DependsOn(e.arg(1), form.score) &&
                        !DependsOn(e.arg(1), form.key.variable);
    if (!scales) return e;
    // The reciprocal of a subnormal number is infinite.
    const Expr lift = Select(Less(Abs(e.arg(1)), 0x1p-100), Cast(e.dtype(), 0x1p64), 1);
    return e.arg(0) * (1 / (e.arg(1) * lift)) * lift;
  });
}

class BlockWriter {
 public:
  // The partial rows get no memory of their own, but start where the keys do.
  BlockWriter(LoopBuilder& loops, const Attention& form, const AttentionTiling& tiling,
              const AttentionLayout& layout, const AttentionGrid& grid, const Expr& tile,
              const Expr& thread)
      : loops_(loops),
        form_(form),
        tiling_(tiling),
        grid_(grid),
        pieces_at_once_(layout.pieces_at_once),
        tile_(tile),
        thread_(thread),
        item_(Walk(form.items, 1).At(loops, tile / Max(grid.row_tiles, 1)).point),
        top_(loops.Let("top", tile % Max(grid.row_tiles, 1) * tiling.rows())),
        key_warp_(loops.Let("warp", thread / (kWarpSize * tiling.row_warps))),
        team_{thread, tiling.threads(), tiling.lanes},
        queries_(loops, layout.queries),
        partials_(PartialsIn(loops.Shared(layout.partials.dtype, 0), layout)),
        keys_(loops, layout.keys),
        values_(loops, layout.values),
        weights_(loops, layout.weights) {
    const int64_t taken = layout.keys.bytes() + layout.values.bytes() + layout.weights.bytes();
    loops.Shared(DType::kU8, std::max<int64_t>(0, layout.partials.bytes() - taken));
    const Expr first_row = thread / kWarpSize % tiling.row_warps * tiling.warp_rows();
    products_ = (tiling.tensor_cores != 0 ? OnTensorCores : InRegisterTiles)(
        loops, tiling, layout,
        {queries_, keys_, values_, weights_, first_row, key_warp_ * tiling.warp_keys(),
         thread % kWarpSize});
  }

  void Write(const Expr& part, PartialRows scratch) {
    Fill(queries_, {form_.queries, form_.row, form_.depth}, top_);
    SweepRunning(part);
    const Expr is_last = loops_.Assignable("last", Bool(true));
    scratch.first = tile_ * tiling_.parts;
    loops_.If(grid_.splits, [&] { loops_.Assign(is_last, MeetOtherParts(part, scratch)); });
    loops_.If(is_last, [&] {
      const Expr parts = tiling_.key_warps == 1 ? 1 : Select(grid_.splits, 1, tiling_.key_warps);
      loops_.If(StoreShares(parts), [&] { Reweigh(parts); });
    });
  }

 private:
  // One of a thread's rows, against one of its keys of a tile.
  struct Entry {
    Expr inside;  // Whether there is such a key.
    Bindings point;
    Expr logit;
  };
  using Entries = std::vector<Entry>;
  using WeighRow = std::function<Exprs(size_t row, const Entries& entries)>;
  using AddTotal = std::function<void(size_t row, size_t piece, const Expr& total)>;

  bool AlwaysReweighs() const { return IsInteger(form_.reweighs, 1); }

  void Fill(const SharedMatrix& matrix, SharedMatrix::Source source, const Expr& first) const {
    source.load = Substitute(source.load, item_);
    matrix.Fill(source, first, thread_, tiling_.threads());
  }

  // Rows past the last repeat it, and are never stored.
  Bindings PointOf(const Expr& row) const {
    const bool is_whole = IsInteger(form_.row.extent % tiling_.rows(), 0);
    const Expr own = is_whole ? top_ + row : Min(top_ + row, form_.row.extent - 1);
    return item_ + Bindings{{form_.row.variable, own}};
  }

  // Takes every `stride`th tile of keys. The values are on their way while the scores are found,
  // and the next keys while the values are weighed. Without `add`, only the scores are wanted.
  void Sweep(const Expr& first_tile, const Expr& stride, const WeighRow& weigh,
             const AddTotal& add) {
    const Expr turns =
        loops_.Let("turns", IsInteger(grid_.key_tiles % stride, 0) && AsInteger(stride)
                                ? grid_.key_tiles / stride
                                : (grid_.key_tiles - first_tile + stride - 1) / stride);
    const auto first_key = [&](const Expr& turn) {
      return (turn * stride + first_tile) * tiling_.keys();
    };
    const auto fetch_keys = [&](const Expr& turn) {
      Fill(keys_, {form_.keys, form_.key, form_.depth}, first_key(turn));
    };
    const auto fetch_values = [&](const Expr& turn) {
      if (add) Fill(values_, {form_.values, form_.key, form_.column}, first_key(turn));
    };
    const auto wait = [&] {
      loops_.AwaitWrites(0);
      loops_.Barrier();
    };
    loops_.If(Less(0, turns), [&] {
      fetch_keys(0);
      fetch_values(0);
    });
    loops_.For("turn", turns, [&](const Expr& turn) {
      const std::vector<Entries> entries = StartEntries(loops_.Let("first", first_key(turn)));
      wait();
      loops_.If(Less(0, turn), [&] { fetch_values(turn); });
      const ByRow weights = WeighEntries(entries, weigh);
      if (add) products_->SetWeights(weights);
      wait();
      loops_.If(Less(turn + 1, turns), [&] { fetch_keys(turn + 1); });
      if (add) WeighValues(add);
    });
    wait();
  }

  void WeighValues(const AddTotal& add) const {
    const size_t pieces = products_->share().columns.size();
    for (size_t first = 0; first < pieces; first += pieces_at_once_) {
      const ByRow totals = products_->Totals(first, std::min(pieces_at_once_, pieces - first));
      for (size_t row = 0; row < totals.size(); ++row) {
        for (size_t piece = 0; piece < totals[row].size(); ++piece)
          add(row, first + piece, totals[row][piece]);
      }
    }
  }

  // By row. Masks are read at once, so that they have arrived when the scores are known.
  std::vector<Entries> StartEntries(const Expr& first_key) const {
    const Expr& keys = form_.key.extent;
    const Expr present = loops_.Let("present", Clamp(keys - first_key, 0, tiling_.keys()));
    const Expr logit = WithReciprocals(form_.logit, form_);
    const auto read_now = [&](const Expr& e) {
      return e.op() == Op::kLoad && !DependsOn(e, form_.score) ? loops_.Let("mask", e) : e;
    };
    std::vector<Entries> rows;
    for (const Expr& row : products_->share().rows) {
      rows.emplace_back();
      for (const Expr& key : products_->share().keys) {
        Entry& entry = rows.back().emplace_back(
            IsInteger(keys % tiling_.keys(), 0) ? Bool(true) : Less(key, present),
            PointOf(row) + Bindings{{form_.key.variable, first_key + key}});
        entry.logit = Rewrite(At(entry, logit), read_now);
      }
    }
    return rows;
  }

  ByRow WeighEntries(std::vector<Entries> rows, const WeighRow& weigh) const {
    const ByRow scores = products_->Scores();
    ByRow weights;
    for (size_t row = 0; row < rows.size(); ++row) {
      for (size_t key = 0; key < rows[row].size(); ++key) {
        auto& [inside, point, logit] = rows[row][key];
        point.emplace_back(form_.score, scores[row][key]);
        logit = loops_.Let("logit", Select(inside, Substitute(logit, point), -HUGE_VAL));
      }
      weights.push_back(weigh(row, rows[row]));
    }
    return weights;
  }

  // Nothing is read for a key that is none.
  Expr At(const Entry& entry, const Expr& e) const {
    const auto guard = [&](const Expr& load) {
      const bool is_of_key = load.op() == Op::kLoad && DependsOn(load, form_.key.variable);
      return is_of_key ? FilledUnless(entry.inside, load) : load;
    };
    return Substitute(Rewrite(e, guard), entry.point);
  }

  void SweepRunning(const Expr& part) {
    const std::vector<Piece> columns =
        AlwaysReweighs() ? std::vector<Piece>() : products_->share().columns;
    std::vector<RunningSoftmax> rows;
    while (rows.size() < products_->share().rows.size())
      rows.emplace_back(loops_, partials_.dtype, columns);
    const AddTotal add = [&](size_t row, size_t piece, const Expr& total) {
      rows[row].Add(piece, total);
    };
    const auto weigh = [&](size_t row, const Entries& entries) {
      Exprs logits;
      for (const Entry& entry : entries) logits.push_back(entry.logit);
      return rows[row].Weigh(logits, team_);
    };
    Sweep(part, loops_.Let("parts", grid_.parts), weigh, AlwaysReweighs() ? nullptr : add);
    std::vector<PartialRow> sums;
    for (const RunningSoftmax& row : rows)
      sums.emplace_back(row.row()).sum = team_.Reduce(loops_, Reducer::kSum, row.row().sum);
    Deposit(sums, columns);
  }

  void Deposit(const std::vector<PartialRow>& sums, const std::vector<Piece>& columns) const {
    for (size_t row = 0; row < sums.size(); ++row) {
      partials_.Store(loops_, key_warp_, products_->share().rows[row], sums[row], columns,
                      Equal(team_.Member(), 0));
    }
    loops_.Barrier();
  }

  // Shares the vectors of the block's results among its threads.
  void ForResults(const std::function<void(const Expr& row, const Piece& columns)>& body) const {
    const Walk columns({form_.column}, 4);
    const auto lanes = static_cast<int>(columns.lanes());
    ForEveryNth(loops_, thread_, tiling_.threads(), tiling_.rows() * columns.count(), 1,
                [&](const Expr& position) {
                  const Expr row = loops_.Let("row", position / columns.count());
                  loops_.If(IsInside(top_ + row, form_.row.extent, tiling_.rows()), [&] {
                    body(row, {loops_.Let("column", position % columns.count() * lanes), lanes});
                  });
                });
  }

  // Gives true in the last block to get here, whose first partial rows then cover all the keys.
  Expr MeetOtherParts(const Expr& part, const PartialRows& scratch) const {
    const auto carry = [&](const PartialRows& from, const Expr& parts, const PartialRows& to,
                           const Expr& place) {
      ForResults([&](const Expr& row, const Piece& columns) {
        to.Store(loops_, place, row, from.Join(loops_, parts, row, {columns}), {columns},
                 Equal(columns.start, 0));
      });
      loops_.Barrier();
    };
    carry(partials_, tiling_.key_warps, scratch, part);
    Expr is_last = loops_.Let("last", IsLastBlock(loops_, tile_, tiling_.parts, thread_));
    loops_.If(is_last, [&] { carry(scratch, Min(grid_.key_tiles, tiling_.parts), partials_, 0); });
    return is_last;
  }

  Expr Reweighs(const Expr& row, const PartialRow& sums) const {
    return Substitute(form_.reweighs,
                      PointOf(row) + Bindings{{form_.undefined, Not(Less(0, sums.sum))}});
  }

  void StoreTotals(const Expr& row, const Piece& columns, const Expr& totals) const {
    StoreResults(loops_, form_.result, form_.column.variable, columns,
                 item_ + Bindings{{form_.row.variable, top_ + row}}, totals);
  }

  // Writes the rows whose weights are their shares, and gives whether the block has others.
  Expr StoreShares(const Expr& parts) const {
    if (AlwaysReweighs()) return Bool(true);
    const Expr others = loops_.Assignable("others", Constant(DType::kI32, {0}));
    ForResults([&](const Expr& row, const Piece& columns) {
      const PartialRow sums = partials_.Join(loops_, parts, row, {columns});
      const Expr inverse = Select(Equal(form_.key.extent, 0), 0, 1 / sums.sum);
      loops_.If(
          Reweighs(row, sums), [&] { loops_.Assign(others, Constant(DType::kI32, {1})); },
          [&] { StoreTotals(row, columns, sums.totals[0] * inverse); });
    });
    if (IsInteger(form_.reweighs, 0)) return Bool(false);
    const Team block{thread_, tiling_.threads(), tiling_.threads()};
    return Less(0, block.Reduce(loops_, Reducer::kMax, others));
  }

  void Reweigh(const Expr& parts) {
    const WarpProducts::Share& share = products_->share();
    std::vector<PartialRow> known;
    std::vector<PartialRow> sums;
    for (const Expr& row : share.rows) {
      const PartialRow& whole = known.emplace_back(
          partials_.Join(loops_, parts, Min(row, form_.row.extent - 1 - top_), {}));
      // With one maximum for all, the warps' totals just add up. The sum still tells of a NaN.
      sums.push_back({Constant(whole.sum.type(), 0), whole.sum});
      for (const Piece& piece : share.columns) {
        sums.back().totals.push_back(
            loops_.Assignable("total", Constant({partials_.dtype, piece.lanes}, 0)));
      }
    }
    loops_.Barrier();
    const auto weigh = [&](size_t row, const Entries& entries) {
      Exprs weights;
      for (const Entry& entry : entries) {
        const Expr own = Exp(entry.logit - known[row].most) * (1 / known[row].sum);
        const Expr weight = Substitute(At(entry, form_.weight), {{form_.share, own}});
        weights.push_back(loops_.Let("weight", Select(entry.inside, weight, 0)));
      }
      return weights;
    };
    Sweep(0, 1, weigh, [&](size_t row, size_t piece, const Expr& total) {
      loops_.Assign(sums[row].totals[piece], sums[row].totals[piece] + total);
    });
    Deposit(sums, share.columns);
    ForResults([&](const Expr& row, const Piece& columns) {
      const PartialRow whole = partials_.Join(loops_, tiling_.key_warps, row, {columns});
      loops_.If(Reweighs(row, whole), [&] { StoreTotals(row, columns, whole.totals[0]); });
    });
  }

  LoopBuilder& loops_;
  const Attention& form_;
  const AttentionTiling& tiling_;
  const AttentionGrid& grid_;
  size_t pieces_at_once_;
  Expr tile_;
  Expr thread_;
  Bindings item_;
  Expr top_;       // The block's first row.
  Expr key_warp_;  // Which of the warps that share the thread's rows is its own.
  Team team_;      // The threads of that warp which do.
  SharedMatrix queries_;
  PartialRows partials_;
  SharedMatrix keys_;
  SharedMatrix values_;
  SharedMatrix weights_;
  std::unique_ptr<WarpProducts> products_;
};

}  // namespace

void LowerAttention(LoopBuilder& loops, const Attention& form, const GpuModel& gpu,
                    const AttentionTiling& tiling) {
  const AttentionLayout layout(form, gpu, tiling);
  const AttentionGrid grid(form, gpu, tiling);
  const Expr parts = Select(grid.splits, grid.tiles * tiling.parts, 0);
  const PartialRows scratch = PartialsIn(
      loops.Scratch(layout.partials.dtype, parts * (tiling.rows() * layout.partials.pitch())),
      layout);
  loops.Launch({grid.tiles * grid.parts, tiling.threads()}, [&](const Expr& block,
                                                                const Expr& thread) {
    BlockWriter(loops, form, tiling, layout, grid, loops.Let("tile", block / grid.parts), thread)
        .Write(loops.Let("part", block % grid.parts), scratch);
  });
}

}  // namespace tunesmith
