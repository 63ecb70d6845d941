#include "compiler/tiles/coded_loop.h"

#include <numeric>

#include "compiler/tiles/costs.h"
#include "compiler/tiles/vector_nest.h"

namespace tunesmith {
namespace {

using enum DType;
using Factors = MicroKernel::Factors;

// So many products of a byte and a 4-bit code fit two sums of 16 bits.
constexpr int64_t kLongestChunk = 32;
constexpr int64_t kWordsAhead = 32;
constexpr int kFlippedCodes = 128;

template <DType kCodes>
Expr AddDots(Factors a, Factors b, const Expr& sums) {
  return Dot(sums, Regroup(kCodes, b[0]), Regroup(kI8, a[0]));
}

Expr AddFlippedDots(Factors a, Factors b, const Expr& sums) {
  return Dot(sums, Regroup(kI8, Xor(Regroup(kU8, b[0]), kFlippedCodes)), Regroup(kI8, a[0]));
}

// The even bytes, and then the odd ones, as int16.
Expr AddSplitDots(Factors a, Factors b, const Expr& sums) {
  const Expr bytes = Regroup(kI16, a[0]);
  const Expr codes = Regroup(kU16, b[0]);
  const Expr even = Dot(sums, ShiftRight(ShiftLeft(bytes, 8), 8), Regroup(kI16, And(codes, 255)));
  return Dot(even, ShiftRight(bytes, 8), Regroup(kI16, ShiftRight(codes, 8)));
}

MicroKernel DotsFor(int bits, const Target& target) {
  const Type sums{kI32, target.lanes};
  if ((target.features & kByteDots) != 0) return {sums, {{1, AddDots<kU8>}}};
  if ((target.features & kSignedByteDots) != 0)
    return {sums, {{1, bits < 8 ? AddDots<kI8> : AddFlippedDots}}};
  if (bits < 8 && target.isa != Isa::kNeon)
    return {{kI16, 2 * target.lanes}, {{1, AddDots<kU8>}}, 1.3, 1};
  return {sums, {{1, AddSplitDots}}, 2.6, 4};
}

}  // namespace

MicroKernel CodedLoop::KernelFor(const CodedProduct& form, const Target& target) {
  MicroKernel kernel = FusedMultiplyAdd(kF32, target.lanes);
  if (!form.row_scale.defined()) {
    kernel.spare_registers = 3;
    kernel.unpacking = 3.5;
    return kernel;
  }
  constexpr double kScaling = 3.5;
  const MicroKernel dots = DotsFor(form.bits, target);
  kernel.instructions =
      dots.instructions + kScaling * kWordBytes / Real(std::gcd(form.block_size, kLongestChunk));
  kernel.spare_registers = dots.spare_registers + 2;
  kernel.unpacking = form.bits < 8 ? 1.2 : 0.4;
  kernel.group = kWordBytes;
  return kernel;
}

CodedLoop::CodedLoop(ProgramBuilder& program, const CodedProduct& form, const Target& target,
                     const Panels& panels, bool streams)
    : loops_(program.loops()),
      form_(form),
      lanes_(target.lanes),
      dots_(DotsFor(form.bits, target)),
      chunk_size_(std::gcd(form.block_size, kLongestChunk)),
      chunks_(*AsInteger(form.block.extent) * form.block_size / chunk_size_),
      codes_(
          PackPanels(program, form.bytes, panels,
                     {.lanes = lanes_, .streams = streams, .read_as = kU8, .group = kWordBytes})),
      scales_(PackPanels(program, form.scales, panels, {.lanes = lanes_})) {
  if (form.zeros.load.op() == Op::kLoad)
    zeros_ = PackPanels(program, form.zeros, panels, {.lanes = lanes_});
  if (form.row_scale.defined()) SumRows(target.threads);
}

BlockedProduct::Factors CodedLoop::Factors() const {
  return {
      .left =
          [this](const Axes& rows, const Slices& slices, const Bindings& others) {
            return InPlace(form_.product.a, rows, slices, others,
                           form_.row_scale.defined() ? kWordBytes : 1);
          },
      .right = [this](const Expr& first) { return codes_.From(first); },
      .main_loop = [this](LoopBuilder&, const auto& product, const auto& site, const Expr& panel,
                          RegisterTile& totals) { Sum(product, site, panel, totals); }};
}

void CodedLoop::SumRows(int threads) {
  constexpr double kChunksWorthThreads = 512;
  const Contraction& product = form_.product;
  const Expr rows = Product(ExtentsOf(product.rows));
  row_facts_ = loops_.Scratch(kF32, rows * (2 * chunks_));
  const bool are_many = PointsIn(product.rows) * Real(chunks_) > kChunksWorthThreads;
  loops_.ParallelFor("row", rows, are_many ? threads : 1, [&](const Expr& row) {
    loops_.For("chunk", chunks_, [&](const Expr& chunk) {
      const Bindings point =
          PointAt(product.rows, row) +
          Bindings{{form_.block.variable, chunk / (form_.block_size / chunk_size_)}};
      const Expr bytes = Vectorize(product.a, product.nest.reduced[0].variable,
                                   {chunk * chunk_size_, static_cast<int>(chunk_size_)}, point);
      const Expr place = (row * chunks_ + chunk) * 2;
      loops_.Store(row_facts_, place, Substitute(form_.row_scale, point));
      loops_.Store(row_facts_, place + 1,
                   -Cast(kF32, ReduceLanes(Reducer::kSum, Cast(kI16, bytes))));
    });
  });
}

void CodedLoop::Sum(const PanelProduct& product, const TileSite& site, const Expr& panel,
                    RegisterTile& totals) const {
  Chunk chunk{product, site, {}, loops_.Let("panel_start", product.right.locate(panel, 0))};
  for (const Expr& row : site.rows) chunk.lefts.push_back(product.left.locate(loops_, row, 0));
  const bool has_bytes = form_.row_scale.defined();
  const Depth depth{
      {{Variable("chunk"), chunks_}}, 1, has_bytes ? kLongSum : kLongSum / chunk_size_};
  totals.Sum(depth, [&](const Bindings&, const Expr& index, int64_t) {
    const Expr block = loops_.Let("block", index / (form_.block_size / chunk_size_));
    chunk.index = index;
    chunk.scales.clear();
    chunk.zeros.clear();
    for (int vector = 0; vector < site.columns.size(); ++vector) {
      const auto read = [&](const PackedPanels& packed) {
        return packed.From(0).read(packed.Locate(panel, 0, 0), block, vector);
      };
      chunk.scales.push_back(read(scales_));
      chunk.zeros.push_back(zeros_ ? read(*zeros_) : Broadcast(form_.zeros.load, lanes_));
    }
    if (product.looks_ahead) {
      constexpr int64_t kBlocksAhead = 8;
      scales_.From(0).look_ahead(loops_, scales_.Locate(panel, 0, 0), block + kBlocksAhead, 0,
                                 static_cast<int>(site.columns.size()));
    }
    (this->*(has_bytes ? &CodedLoop::AddBytes : &CodedLoop::AddWeights))(chunk, totals);
  });
}

// The chunk's word of that number, for each vector.
Exprs CodedLoop::WordsAt(const Chunk& chunk, const Expr& word) const {
  const Expr step = chunk.index * (chunk_size_ * form_.bits / (8 * kWordBytes)) + word;
  const RightOperand& right = chunk.product.right;
  const int vectors = static_cast<int>(chunk.site.columns.size());
  if (chunk.product.looks_ahead)
    right.look_ahead(loops_, chunk.right, step + kWordsAhead, AsInteger(word).value_or(0), vectors);
  Exprs words;
  for (int vector = 0; vector < vectors; ++vector)
    words.push_back(loops_.Let("word", right.read(chunk.right, step, vector)));
  return words;
}

void CodedLoop::AddWeights(const Chunk& chunk, RegisterTile& totals) const {
  const int in_word = 8 * kWordBytes / form_.bits;
  Exprs scales;
  Exprs zeros;
  for (const Expr& scale : chunk.scales) scales.push_back(loops_.Let("scale", scale));
  for (const Expr& zero : chunk.zeros) zeros.push_back(loops_.Let("zero", zero));
  loops_.For("word", chunk_size_ / in_word, [&](const Expr& word) {
    const Exprs words = WordsAt(chunk, word);
    const Expr first = chunk.index * chunk_size_ + word * in_word;
    for (int k = 0; k < in_word; ++k) {
      const int shift = k % kWordBytes * 8 + k / kWordBytes * form_.bits;
      totals.AddOuterProduct(
          chunk.product.kernel.steps[0],
          [&](int row, int) {
            return Cast(kF32, chunk.product.left.read(chunk.lefts[row], {first + k}));
          },
          [&](int vector, int) {
            const Expr code = And(ShiftRight(words[vector], shift), (1 << form_.bits) - 1);
            return (Cast(kF32, code) - zeros[vector]) * scales[vector];
          });
    }
  });
}

void CodedLoop::AddBytes(const Chunk& chunk, RegisterTile& totals) const {
  const TileSite& site = chunk.site;
  const int parts = 8 / form_.bits;
  RegisterTile sums(loops_, static_cast<int>(site.rows.size()),
                    static_cast<int>(site.columns.size()), dots_);
  for (int word = 0; word < chunk_size_ / (parts * kWordBytes); ++word) {
    const Exprs words = WordsAt(chunk, word);
    for (int part = 0; part < parts; ++part) {
      const Expr step = chunk.index * (chunk_size_ / kWordBytes) + (word * parts + part);
      sums.AddOuterProduct(
          dots_.steps[0],
          [&](int row, int) { return chunk.product.left.read(chunk.lefts[row], {step}); },
          [&](int vector, int) {
            if (parts == 1) return words[vector];
            return And(ShiftRight(words[vector], part * form_.bits),
                       ((1 << form_.bits) - 1) * 0x01010101);
          });
    }
  }

  std::vector<Exprs> whole(site.rows.size());
  sums.ForEach([&](int row, int, const Expr& sum) {
    const bool in_pairs = sum.dtype() == kI16;
    whole[row].push_back(in_pairs ? Dot(Constant({kI32, lanes_}, 0), sum, Constant(sum.type(), 1))
                                  : sum);
  });
  const bool flips = dots_.steps[0].add == AddFlippedDots;
  totals.Update([&](int row, int vector, const Expr& total) {
    const Expr place = (site.rows[row] * chunks_ + chunk.index) * 2;
    const Expr zero = flips ? chunk.zeros[vector] - kFlippedCodes : chunk.zeros[vector];
    const Expr centred =
        Fma(zero, Load(row_facts_, kF32, place + 1), Cast(kF32, whole[row][vector]));
    return Fma(centred * Load(row_facts_, kF32, place), chunk.scales[vector], total);
  });
}

}  // namespace tunesmith
