#include "compiler/tiles/gpu/tensor_core.h"

#include <algorithm>
#include <cmath>

#include "support/narrow.h"

namespace tunesmith {
namespace {

using enum DType;
using Excess = TensorCore::Excess;

constexpr int kAmpere = 80;
constexpr int64_t kExcessBits = 0x1fff;  // Which the hardware ignores.

bool IsApart(const TensorCore::Factor& factor) { return factor.excess == Excess::kMultipliedApart; }

// The words that the instruction takes of a factor, and those of its excess if that goes apart.
struct Words {
  Expr main;
  Expr excess;
};

std::vector<Words> WordsOf(LoopBuilder& loops, const TensorCore::Factor& factor,
                           const Exprs& fragments) {
  std::vector<Words> all;
  for (const Expr& bits : fragments) {
    Words& words = all.emplace_back(bits);
    if (factor.excess == Excess::kNone) continue;
    // Cutting the digits off would make every product too small, which adds up over a model. But
    // the largest numbers must not round up to infinity, nor a NaN wrap around.
    const Expr x = Bitcast(kF32, bits);
    words.main =
        loops.Let("rounded", Select(Less(Abs(x), 0x1.ffcp127), bits + (kExcessBits + 1) / 2, bits));
    if (IsApart(factor))
      words.excess =
          loops.Let("excess", Bitcast(kU32, x - Bitcast(kF32, And(words.main, ~kExcessBits))));
  }
  return all;
}

}  // namespace

int64_t TensorCore::products() const { return 1 + int{IsApart(a)} + int{IsApart(b)}; }

// Hopper's full rate needs instructions of its own.
double TensorCore::Cycles(const GpuModel& gpu) const {
  const bool is_for_servers = gpu.sm == kAmpere || gpu.sm / 10 == 9 || gpu.sm / 10 == 10;
  return static_cast<double>(products()) * (gpu.sm == 90 ? 6.5 : is_for_servers ? 8 : 16);
}

std::optional<TensorCore> TensorCoreFor(DType sums, DType a, DType b, const Numerics& numerics,
                                        const GpuModel& gpu) {
  if (sums == kI32 && IsByte(a) && IsByte(b)) return TensorCore{{a}, {b}};
  if (sums != kF32) return std::nullopt;
  const auto both_fit = [&](DType half) {
    return (a == half || IsByte(a)) && (b == half || IsByte(b));
  };
  if (both_fit(kF16)) return TensorCore{{kF16}, {kF16}};
  if (gpu.sm < kAmpere) return std::nullopt;
  if (both_fit(kBF16)) return TensorCore{{kBF16}, {kBF16}};
  const auto as_tf32 = [&](DType dtype) -> TensorCore::Factor {
    if (IsHalf(dtype) || IsByte(dtype)) return {kF32};
    return {kF32, numerics.may_use_tf32 ? Excess::kRounded : Excess::kMultipliedApart};
  };
  return TensorCore{as_tf32(a), as_tf32(b)};
}

WarpTile::WarpTile(LoopBuilder& loops, const TensorCore& core, int64_t rows, int64_t columns)
    : loops_(loops), core_(core) {
  const Expr zeros = Constant({core.sums(), 4}, 0);
  while (std::ssize(sums_) < rows / TensorCore::kRows * (columns / TensorCore::kColumns)) {
    sums_.push_back(loops.Assignable("sum", zeros));
    if (core.products() > 1) corrections_.push_back(loops.Assignable("correction", zeros));
  }
}

void WarpTile::Add(const Exprs& a, const Exprs& b) const {
  const auto product = [&](const Expr& sums, const Expr& left, const Expr& right) {
    return loops_.Mma(sums, left, core_.a.dtype, right, core_.b.dtype);
  };
  const std::vector<Words> columns = WordsOf(loops_, core_.b, b);
  size_t index = 0;
  for (const Words& row : WordsOf(loops_, core_.a, a)) {
    for (const Words& column : columns) {
      const Expr& sum = sums_[index++];
      if (corrections_.empty()) {
        loops_.Assign(sum, product(sum, row.main, column.main));
        continue;
      }
      // Sums that have to be as good as float32's grow outside the tensor core, which would round
      // them towards zero at every step.
      loops_.Assign(sum, sum + product(Constant(sum.type(), 0), row.main, column.main));
      const Expr& correction = corrections_[index - 1];
      if (IsApart(core_.a)) loops_.Assign(correction, product(correction, row.excess, column.main));
      if (IsApart(core_.b)) loops_.Assign(correction, product(correction, row.main, column.excess));
    }
  }
}

// The excess of an infinity is a NaN, which must not reach the result.
Exprs WarpTile::Totals() const {
  Exprs totals = sums_;
  for (size_t index = 0; index < corrections_.size(); ++index) {
    const Expr& sum = sums_[index];
    totals[index] =
        loops_.Let("total", Select(Less(Abs(sum), HUGE_VAL), sum + corrections_[index], sum));
  }
  return totals;
}

SwizzledRows::SwizzledRows(LoopBuilder& loops, DType dtype, int64_t rows, int64_t chunks)
    : loops_(loops),
      chunks_(chunks),
      chunk_elements_(kChunkBytes / SizeOf(dtype)),
      buffer_(loops.Shared(dtype, rows * chunks * chunk_elements_)) {}

// The banks span 8 chunks, so where rows are shorter, those in one span share a permutation.
Expr SwizzledRows::IndexOf(const Expr& eights, const Expr& row, const Expr& chunk) const {
  const int64_t kinds = std::min<int64_t>(chunks_ & -chunks_, 8);
  const Expr place = row * chunks_ + Xor(chunk, row / (8 / kinds) % kinds);
  return place * chunk_elements_ + eights * (chunks_ * chunk_elements_);
}

Exprs SwizzledRows::AsFirstFactor(const Expr& eights, int64_t count, const Expr& step,
                                  const Expr& lane) const {
  Exprs fragments;
  for (int64_t done = 0; done < count; done += 16) {
    fragments.push_back(
        loops_.LoadMatrices(4, buffer_, IndexOf(eights + done, lane % 16, step * 2 + lane / 16)));
  }
  return fragments;
}

Exprs SwizzledRows::AsSecondFactor(const Expr& eights, int64_t count, const Expr& step,
                                   const Expr& lane) const {
  Exprs fragments;
  for (int64_t done = 0; done < count; done += 16) {
    const Expr two = loops_.LoadMatrices(
        4, buffer_, IndexOf(eights + done, lane / 16 * 8 + lane % 8, step * 2 + lane / 8 % 2));
    fragments.insert(fragments.end(), {Lanes(two, 0, 2), Lanes(two, 2, 2)});
  }
  return fragments;
}

}  // namespace tunesmith
