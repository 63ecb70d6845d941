// The main loop of a coded product on tensor cores. The order of a step's depth is free, so each
// thread takes eight neighbours of it, from its rows and its columns alike, straight from memory.

#include <cmath>

#include "compiler/tiles/gpu/coded/block.h"

namespace tunesmith {
namespace {

using enum DType;

constexpr int kGroup = 4;  // The threads that share a row and a column of the factors.
constexpr int kOwnDepth = kCodedTensorStep / kGroup;
constexpr int kGroups = kWarpSize / kGroup;

// Whether code - zero is sure to be a whole number within 255 of zero.
bool HasWholeZeros(const CodedProduct& form) {
  const Expr& zero = form.zeros.load;
  if (zero.op() != Op::kConstant) return zero.dtype() == kU8;
  const double value = Cast(kF64, zero)->value.real();
  return value == std::floor(value) && value >= 0 && value <= UINT8_MAX;
}

class TensorLoop {
 public:
  TensorLoop(const CodedBlock& block, const TensorCore& core)
      : block_(block),
        core_(core),
        loops_(block.loops),
        form_(block.form),
        depth_(form_.product.nest.reduced[0]),
        steps_(depth_.extent / kCodedTensorStep),
        group_(loops_.Let("group", block.thread % kWarpSize / kGroup)),
        member_(loops_.Let("member", block.thread % kGroup)) {
    for (int64_t done = 0; done < block.tiling.rows; done += kGroups) {
      points_.push_back(block.point_of(group_ + done));
      totals_.emplace_back();
      while (totals_.back().size() < block.panels.size())
        totals_.back().emplace_back(loops_, Reducer::kSum, Type{kF32, 2}, steps_);
    }
  }

  void Write() const {
    const int64_t warps = block_.tiling.team_warps();
    ForEveryNth(loops_, block_.thread / kWarpSize % warps, warps, steps_, block_.tiling.unroll,
                [&](const Expr& step) { AddStep(loops_.Let("step", step)); });
    for (size_t row = 0; row < totals_.size(); ++row) {
      for (size_t panel = 0; panel < totals_[row].size(); ++panel)
        block_.finish(group_ + row * kGroups, panel, member_ * 2, totals_[row][panel].Total());
    }
  }

 private:
  using Fragments = Exprs;  // One factor's words, for each instruction of a step.

  // Against bytes the zero point comes off afterwards, times the sum of the row's bytes.
  void AddStep(const Expr& step) const {
    const Expr block = loops_.Let("block", step / (form_.block_size / kCodedTensorStep));
    const Expr eighth = step * kGroup + member_;
    std::vector<Fragments> columns;
    for (const Expr& panel : block_.panels)
      columns.push_back(CodesAt({panel, group_}, eighth, block));
    for (size_t upper = 0; upper < points_.size(); upper += 2) {
      const Fragments rows = RowsAt(upper, eighth);
      const Expr bytes = HasBytes() ? Multiply(rows, {Constant({kU32, 2}, kEachByte)}) : Expr();
      for (size_t panel = 0; panel < columns.size(); ++panel) {
        const Expr sums = Multiply(rows, columns[panel]);
        const CodedPanels::Column pair{block_.panels[panel], member_ * 2};
        for (const int half : {0, 1}) {
          Expr sum = Lanes(sums, 2 * half, 2);
          if (HasBytes()) {
            sum = Fma(block_.weights.Zeros(pair, block, 2), -Lanes(bytes, 2 * half, 1), sum) *
                  Substitute(form_.row_scale,
                             points_[upper + half] + Bindings{{form_.block.variable, block}});
          }
          totals_[upper + half][panel].Add(sum * block_.weights.Scales(pair, block, 2));
        }
      }
    }
  }

  bool HasBytes() const { return form_.row_scale.defined(); }

  Expr Multiply(const Fragments& rows, const Fragments& columns) const {
    if (HasBytes()) {
      // Converting an integer is slow. One that is added to the bits of this is a float already.
      const Expr offset = Constant({kF32, 4}, 0x1.8p23);
      const Expr sums = loops_.Mma(Bitcast(kI32, offset), rows[0], kI8, columns[0], kU8);
      return loops_.Let("sums", Bitcast(kF32, sums) - offset);
    }
    const WarpTile tile(loops_, core_, TensorCore::kRows, TensorCore::kColumns);
    for (size_t index = 0; index < rows.size(); ++index) tile.Add({rows[index]}, {columns[index]});
    return tile.Totals()[0];
  }

  Fragments RowsAt(size_t upper, const Expr& eighth) const {
    Exprs words;
    for (const size_t row : {upper, upper + 1}) {
      const Piece own{eighth * kOwnDepth, kOwnDepth};
      words.push_back(loops_.Let(
          "a", Regroup(kU32, Vectorize(form_.product.a, depth_.variable, own, points_[row]))));
    }
    Fragments fragments;
    for (int first = 0; first < words[0].lanes(); first += 2) {
      const auto word = [&](int index) { return Lanes(words[index % 2], first + index / 2, 1); };
      fragments.push_back(loops_.Let("fragment", VectorOf({word(0), word(1), word(2), word(3)})));
    }
    return fragments;
  }

  // Against floats they lose their zero point first, which leaves them exact in any type.
  Fragments CodesAt(const CodedPanels::Column& column, const Expr& eighth,
                    const Expr& block) const {
    const int parts = 8 / form_.bits;
    const int count = parts == 1 ? 2 : 1;
    const Expr first = parts == 1 ? eighth * 2 : eighth / (parts / 2);
    const Expr words =
        loops_.Let("words", block_.weights.Words(column, first / CodedPanels::kChunkWords,
                                                 {first % CodedPanels::kChunkWords, count}));
    Exprs fours;
    for (const int half : {0, 1})
      fours.push_back(
          FourCodes(form_, Lanes(words, half % count, 1), (member_ * 2 + half) % parts));
    if (HasBytes()) return {loops_.Let("codes", VectorOf(fours))};

    Exprs centred;
    for (int k = 0; k < kOwnDepth; ++k) {
      centred.push_back(Centred(form_, fours[k / kWordBytes], k % kWordBytes,
                                block_.weights.Zeros(column, block)));
    }
    const Expr all = loops_.Let(
        "codes", Regroup(kU32, Cast(core_.b.dtype, VectorOf(centred) * (1 / kCentredUnit))));
    Fragments fragments;
    for (int word = 0; word < all.lanes(); word += 2) fragments.push_back(Lanes(all, word, 2));
    return fragments;
  }

  const CodedBlock& block_;
  TensorCore core_;
  LoopBuilder& loops_;
  const CodedProduct& form_;
  Axis depth_;
  Expr steps_;
  Expr group_;
  Expr member_;
  std::vector<Bindings> points_;                   // By row.
  std::vector<std::vector<RunningTotal>> totals_;  // By row and panel, for two columns.
};

}  // namespace

void SumOnTensorCores(const CodedBlock& block, const TensorCore& core) {
  TensorLoop(block, core).Write();
}

std::optional<TensorCore> TensorCoreFor(const CodedProduct& form, const GpuModel& gpu) {
  const bool has_bytes = form.row_scale.defined();
  const DType rows = form.product.a.dtype();
  if (form.block_size % kCodedTensorStep != 0 ||
      (!has_bytes && (!IsFloat(rows) || !HasWholeZeros(form))))
    return std::nullopt;
  return TensorCoreFor(has_bytes ? kI32 : kF32, rows, kU8, form.product.workload.numerics, gpu);
}

}  // namespace tunesmith
