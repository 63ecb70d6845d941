#pragma once

#include "compiler/forms/coded_product.h"
#include "compiler/loops/vectorize.h"
#include "compiler/tiles/program.h"

namespace tunesmith {

// Coded weights, packed at their own width in chunks of one load. A cache line has the same chunk
// of a panel's columns, so a warp reads whole lines however its threads divide the depth.
class CodedPanels {
 public:
  static constexpr int64_t kWidth = 8;
  static constexpr int kChunkWords = kWidestAccess / kWordBytes;

  struct Column {
    Expr panel;
    Expr within;
  };

  CodedPanels(ProgramBuilder& program, const CodedProduct& form);

  static int64_t Count(const CodedProduct& form);
  static int64_t Chunks(const CodedProduct& form);

  Expr Words(const Column& column, const Expr& chunk, const Piece& words) const;
  // These give float32, for so many columns from that one on.
  Expr Scales(const Column& column, const Expr& block, int count = 1) const;
  Expr Zeros(const Column& column, const Expr& block, int count = 1) const;

 private:
  Expr ByBlock(const Expr& load, const Column& column, const Expr& block, int count) const;

  Axis panel_;
  Axis chunk_;
  Axis block_;
  Axis within_;
  Axis byte_;
  Expr codes_;
  Expr scales_;
  Expr zeros_;
};

// (code - zero) * kCentredUnit, as float32, for the `index`th code of a word.
constexpr double kCentredUnit = 0x1p-24;
Expr Centred(const CodedProduct& form, const Expr& word, int index, const Expr& zero);

constexpr int64_t kEachByte = 0x01010101;

// Four neighbouring codes of a word, one in each byte.
Expr FourCodes(const CodedProduct& form, const Expr& word, const Expr& part);

}  // namespace tunesmith
