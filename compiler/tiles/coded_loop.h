#pragma once

#include "compiler/forms/coded_product.h"
#include "compiler/tiles/blocked_product.h"
#include "compiler/tiles/packed_panels.h"

namespace tunesmith {

// The main loop of a product whose weights stay codes until they are in registers. It takes the
// depth in chunks, each within one block. Against floats, each code becomes its weight. Against
// bytes, a chunk's codes make integer sums, which are then scaled.
class CodedLoop {
 public:
  // Describes the float totals, and what a step costs.
  static MicroKernel KernelFor(const CodedProduct& form, const Target& target);

  // Packs the weights, and writes what has to be found of the rows first.
  CodedLoop(ProgramBuilder& program, const CodedProduct& form, const Target& target,
            const Panels& panels, bool streams);

  BlockedProduct::Factors Factors() const;

 private:
  // One chunk of one register tile.
  struct Chunk {
    const PanelProduct& product;
    const TileSite& site;
    Exprs lefts;
    Expr right;
    Expr index;
    Exprs scales;  // For each vector.
    Exprs zeros;
  };

  void SumRows(int threads);
  void Sum(const PanelProduct& product, const TileSite& site, const Expr& panel,
           RegisterTile& totals) const;
  Exprs WordsAt(const Chunk& chunk, const Expr& word) const;
  void AddWeights(const Chunk& chunk, RegisterTile& totals) const;
  void AddBytes(const Chunk& chunk, RegisterTile& totals) const;

  LoopBuilder& loops_;
  const CodedProduct& form_;
  int lanes_;
  MicroKernel dots_;  // Of a left factor's signed bytes and a word's codes.
  int64_t chunk_size_;
  int64_t chunks_;
  PackedPanels codes_;
  PackedPanels scales_;
  std::optional<PackedPanels> zeros_;
  int row_facts_ = 0;  // For each row and chunk: its scale, and the sum of its bytes negated.
};

}  // namespace tunesmith
