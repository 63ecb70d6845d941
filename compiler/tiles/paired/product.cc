#include "compiler/tiles/paired/product.h"

#include "compiler/tiles/costs.h"
#include "compiler/tiles/paired/guard.h"

namespace tunesmith {
namespace {

using Totals = std::vector<Exprs>;

// For a plain product of the scaled factors. The two scales meet first, since a huge row times one
// alone could overflow.
Correction Unscaling(const PairedInputs& inputs, const PairedWeights& weights) {
  return [&](LoopBuilder&, const TileSite& site, Totals& totals) {
    for (size_t row = 0; row < totals.size(); ++row) {
      for (size_t vector = 0; vector < totals[row].size(); ++vector) {
        totals[row][vector] = totals[row][vector] * (inputs.Unscale(site.rows[row]) *
                                                     weights.Unscale(site.columns[vector]));
      }
    }
  };
}

BlockedProduct::Factors ScaledFactors(const PairedInputs& inputs, const PairedWeights& weights,
                                      std::function<Correction(const Expr& worker)> correction) {
  return {
      [&](const Axes&, const Slices& slices, const Bindings&) { return inputs.AsOperand(slices); },
      [&](const Expr& first) { return weights.From(first); }, std::move(correction)};
}

class PairedWriter {
 public:
  PairedWriter(const PairedLayer& layer, const BlockedProduct& product,
               const ProductChoices& choices)
      : program_(layer.scaled.workload),
        loops_(program_.loops()),
        product_(product),
        choices_(choices),
        rows_(layer.rows),
        panels_(product.PanelsFor(choices)),
        tasks_(product.target.threads == 1 ? 1 : TaskCount(product.target, 2)),
        weights_(program_, layer, panels_, product.lanes, choices.streams != 0),
        inputs_(loops_, layer, choices),
        guard_(loops_, product, choices, inputs_, weights_) {}

  Program Write() && {
    loops_.ParallelFor("row", rows_, tasks_, [&](const Expr& row) {
      guard_.SetLimit(row, inputs_.ScaleRow(row, weights_));
    });
    product_.Lower(loops_, choices_, ScaledFactors(inputs_, weights_, [&](const Expr& worker) {
                     return std::bind_front(&PairedWriter::Correct, this, worker);
                   }));
    RedoDoubts();
    return std::move(program_).Finish();
  }

 private:
  void Correct(const Expr& worker, LoopBuilder& loops, const TileSite& site, Totals& totals) const {
    for (size_t row = 0; row < totals.size(); ++row) {
      Exprs& sums = totals[row];
      for (size_t vector = 0; vector < sums.size(); ++vector) {
        sums[vector] = loops.Let("sums", sums[vector] - inputs_.Surplus(site.rows[row]) -
                                             weights_.Surplus(site.columns[vector]));
      }
      guard_.WatchRow(site.rows[row], sums);
      for (Expr& some : sums) some = loops.Let("sums", some * inputs_.Unscale(site.rows[row]));
    }
    for (size_t vector = 0; vector < site.columns.size(); ++vector) {
      Exprs sums;
      for (const Exprs& row : totals) sums.push_back(row[vector]);
      guard_.WatchColumns(worker, site.columns[vector], sums);
      for (Exprs& row : totals) row[vector] = row[vector] * weights_.Unscale(site.columns[vector]);
    }
  }

  void RedoDoubts() const {
    const RowTiles tiles = RowTiles::Equal(rows_, choices_.rows);
    loops_.Parallel(Select(guard_.Conclude(), tasks_, 0), [&](const Expr& task) {
      loops_.For("turn", (panels_.count() - task + (tasks_ - 1)) / tasks_, [&](const Expr& turn) {
        const Expr panel = turn * tasks_ + task;
        const Expr room = guard_.RoomIn(panel);
        loops_.For("tile", tiles.count(), [&](const Expr& tile) {
          const Expr end = Min(tiles.FirstRow(tile + 1), rows_);
          loops_.If(Less(room, guard_.HighestBar(tiles.FirstRow(tile), end)),
                    [&] { Plain(tiles).Multiply(loops_, {tile, tile + 1}, {panel, panel + 1}); });
        });
      });
    });
  }

  PanelProduct Plain(const RowTiles& tiles) const {
    const Contraction& form = product_.form;
    const Slices whole(form.nest.reduced);
    return {.kernel = FusedMultiplyAdd(DType::kF32, product_.lanes),
            .left = inputs_.AsOperand(whole),
            .right = weights_.From(0),
            .accumulator = IntoResults(form, form.rows, {}, 1, false, Unscaling(inputs_, weights_)),
            .tiles = tiles,
            .panels = panels_,
            .slices = whole};
  }

  ProgramBuilder program_;
  LoopBuilder& loops_;
  const BlockedProduct& product_;
  const ProductChoices& choices_;
  Expr rows_;
  Panels panels_;
  int64_t tasks_;  // For work that divides freely.
  PairedWeights weights_;
  PairedInputs inputs_;
  PairedGuard guard_;
};

}  // namespace

Program LowerPaired(const PairedLayer& layer, const BlockedProduct& product,
                    const ProductChoices& choices) {
  return PairedWriter(layer, product, choices).Write();
}

Program LowerUnpaired(const PairedLayer& layer, const BlockedProduct& product,
                      const ProductChoices& choices) {
  ProgramBuilder program(layer.scaled.workload);
  LoopBuilder& loops = program.loops();
  const PairedWeights weights(program, layer, product.PanelsFor(choices), product.lanes,
                              choices.streams != 0);
  const PairedInputs inputs(loops, layer, choices);
  loops.For("row", layer.rows, [&](const Expr& row) { inputs.ScaleRow(row, weights); });
  product.Lower(loops, choices, ScaledFactors(inputs, weights, [&](const Expr&) {
                  return Unscaling(inputs, weights);
                }));
  return std::move(program).Finish();
}

}  // namespace tunesmith
