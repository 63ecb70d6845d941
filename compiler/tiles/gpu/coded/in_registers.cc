// The main loop of a coded product on the ordinary cores. A thread loads a chunk of each of its
// columns, and takes it in runs that lie within one block.

#include <numeric>

#include "compiler/tiles/gpu/coded/block.h"

namespace tunesmith {
namespace {

using enum DType;

class RegisterLoop {
 public:
  explicit RegisterLoop(const CodedBlock& block)
      : block_(block),
        loops_(block.loops),
        form_(block.form),
        depth_(form_.product.nest.reduced[0]),
        in_word_(8 * kWordBytes / form_.bits),
        in_chunk_(in_word_ * CodedPanels::kChunkWords),
        in_run_(static_cast<int>(std::gcd(form_.block_size, in_chunk_))),
        within_(loops_.Let("within", block.thread % CodedPanels::kWidth)) {
    const int64_t runs = *AsInteger(depth_.extent) / in_run_ / block.tiling.team;
    for (int64_t row = 0; row < block.tiling.rows; ++row) {
      points_.push_back(block.point_of(row));
      totals_.emplace_back();
      while (totals_.back().size() < block.panels.size())
        totals_.back().emplace_back(loops_, Reducer::kSum, Type{kF32}, runs);
    }
  }

  void Write() const {
    const CodedTiling& tiling = block_.tiling;
    Team team{block_.thread, tiling.threads, tiling.team, CodedPanels::kWidth};
    ForEveryNth(loops_, team.Member(), team.size, CodedPanels::Chunks(form_), tiling.unroll,
                [&](const Expr& chunk) { AddChunk(loops_.Let("chunk", chunk)); });
    team.size /= tiling.team_warps();
    std::vector<Exprs> joint(totals_.size());
    for (size_t row = 0; row < totals_.size(); ++row) {
      for (const RunningTotal& own : totals_[row])
        joint[row].push_back(team.Reduce(loops_, Reducer::kSum, own.Total()));
    }
    loops_.If(Equal(team.Member(), 0), [&] {
      for (size_t row = 0; row < joint.size(); ++row) {
        for (size_t panel = 0; panel < joint[row].size(); ++panel)
          block_.finish(row, panel, within_, joint[row][panel]);
      }
    });
  }

 private:
  // These have one for each panel.
  struct Run {
    Expr first;
    Expr block;
    Exprs words;
    Exprs zeros;
    Exprs scales;
  };

  void AddChunk(const Expr& chunk) const {
    Exprs words;
    for (const Expr& panel : block_.panels) {
      words.push_back(loops_.Let(
          "words", block_.weights.Words({panel, within_}, chunk, {0, CodedPanels::kChunkWords})));
    }
    for (int done = 0; done < in_chunk_; done += in_run_) {
      const Expr first = chunk * in_chunk_ + done;
      loops_.If(done == 0 ? Bool(true) : IsInside(first, depth_.extent, in_chunk_), [&] {
        Run run{first, loops_.Let("block", first / form_.block_size)};
        for (size_t panel = 0; panel < words.size(); ++panel) {
          const CodedPanels::Column column{block_.panels[panel], within_};
          run.words.push_back(Lanes(words[panel], done / in_word_, in_run_ / in_word_));
          run.zeros.push_back(loops_.Let("zero", block_.weights.Zeros(column, run.block)));
          run.scales.push_back(loops_.Let("scale", block_.weights.Scales(column, run.block)));
        }
        form_.row_scale.defined() ? AddBytes(run) : AddFloats(run);
      });
    }
  }

  Expr RowAt(size_t row, const Piece& depth) const {
    return Vectorize(form_.product.a, depth_.variable, depth, points_[row]);
  }

  void AddFloats(const Run& run) const {
    std::vector<Exprs> sums(points_.size(), Exprs(run.words.size(), Constant(Type{kF32}, 0)));
    for (int word = 0; word < in_run_ / in_word_; ++word) {
      std::vector<Exprs> weights(run.words.size());
      for (size_t panel = 0; panel < weights.size(); ++panel) {
        const Expr codes = Lanes(run.words[panel], word, 1);
        for (int k = 0; k < in_word_; ++k)
          weights[panel].push_back(
              loops_.Let("weight", Centred(form_, codes, k, run.zeros[panel])));
      }
      for (size_t row = 0; row < sums.size(); ++row) {
        const Expr a =
            loops_.Let("a", Cast(kF32, RowAt(row, {run.first + word * in_word_, in_word_})));
        for (size_t panel = 0; panel < weights.size(); ++panel) {
          Expr& sum = sums[row][panel];
          for (int k = 0; k < in_word_; ++k) sum = Fma(Lanes(a, k, 1), weights[panel][k], sum);
          sum = loops_.Let("sum", sum);
        }
      }
    }
    for (size_t row = 0; row < sums.size(); ++row) {
      for (size_t panel = 0; panel < run.words.size(); ++panel)
        totals_[row][panel].Add(sums[row][panel] * (1 / kCentredUnit) * run.scales[panel]);
    }
  }

  // The sums are exact. The zero point comes off afterwards, times the sum of the row's bytes.
  void AddBytes(const Run& run) const {
    const int parts = in_word_ / kWordBytes;
    std::vector<Exprs> codes(run.words.size());
    for (size_t panel = 0; panel < codes.size(); ++panel) {
      for (int four = 0; four < in_run_ / kWordBytes; ++four) {
        const Expr word = Lanes(run.words[panel], four / parts, 1);
        codes[panel].push_back(loops_.Let("codes", FourCodes(form_, word, four % parts)));
      }
    }
    for (size_t row = 0; row < points_.size(); ++row) {
      const Expr a = loops_.Let("a", Regroup(kU32, RowAt(row, {run.first, in_run_})));
      const auto dot = [&](const Exprs& fours) {
        Expr sum = Constant(Type{kI32}, 0);
        for (int four = 0; four < a.lanes(); ++four)
          sum = Dot(sum, Regroup(kU8, fours[four]), Regroup(kI8, Lanes(a, four, 1)));
        return loops_.Let("sum", Cast(kF32, sum));
      };
      const Expr negated = -dot(Exprs(a.lanes(), Constant(Type{kU32}, kEachByte)));
      const Expr step = loops_.Let(
          "step",
          Substitute(form_.row_scale, points_[row] + Bindings{{form_.block.variable, run.block}}));
      for (size_t panel = 0; panel < codes.size(); ++panel)
        totals_[row][panel].Add(Fma(run.zeros[panel], negated, dot(codes[panel])) * step *
                                run.scales[panel]);
    }
  }

  const CodedBlock& block_;
  LoopBuilder& loops_;
  const CodedProduct& form_;
  Axis depth_;
  int in_word_;  // Counts of codes.
  int in_chunk_;
  int in_run_;
  Expr within_;
  std::vector<Bindings> points_;                   // By row.
  std::vector<std::vector<RunningTotal>> totals_;  // By row and panel.
};

}  // namespace

void SumInRegisters(const CodedBlock& block) { RegisterLoop(block).Write(); }

}  // namespace tunesmith
