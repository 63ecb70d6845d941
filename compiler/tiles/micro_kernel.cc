#include "compiler/tiles/micro_kernel.h"

namespace tunesmith {
namespace {

using enum DType;
using Factors = MicroKernel::Factors;

Expr AddFused(Factors a, Factors b, const Expr& sums) { return Fma(a[0], b[0], sums); }
Expr AddProduct(Factors a, Factors b, const Expr& sums) { return sums + a[0] * b[0]; }
Expr AddPair(Factors a, Factors b, const Expr& sums) { return Fma(a[0] + b[1], a[1] + b[0], sums); }

template <DType kLeft, DType kRight>
Expr AddDots(Factors a, Factors b, const Expr& sums) {
  return Dot(sums, Regroup(kLeft, a[0]), Regroup(kRight, b[0]));
}

Expr AddMatrices(Factors a, Factors b, const Expr& sums) {
  return MatrixDot(sums, Regroup(kU8, a[0]), Regroup(kI8, b[0]));
}

Expr AddSignedDots(Factors a, Factors b, const Expr& sums) {
  return Dot(sums, Regroup(kI8, Xor(Regroup(kU8, a[0]), 128)), Regroup(kI8, b[0]));
}

Expr AddSmallDots(Factors a, Factors b, const Expr& sums) {
  const Type pairs{kI16, 2 * sums.lanes()};
  return Dot(sums, AddDots<kU8, kI8>(a, b, Constant(pairs, 0)), Constant(pairs, 1));
}

}  // namespace

int64_t MicroKernel::depth() const {
  int64_t total = 0;
  for (const Step& step : steps) total += step.depth;
  return total;
}

MicroKernel FusedMultiplyAdd(DType dtype, int lanes) { return {{dtype, lanes}, {{1, AddFused}}}; }

MicroKernel MultiplyThenAdd(DType dtype, int lanes) {
  return {{dtype, lanes}, {{1, AddProduct}}, 2, 1};
}

MicroKernel ByteDots(int lanes) {
  return {.sums = {kI32, lanes}, .steps = {{1, AddDots<kU8, kI8>}}, .group = 4};
}

MicroKernel ByteMatrices() {
  return {.sums = {kI32, 4},
          .steps = {{1, AddMatrices}},
          .broadcast = 0.5,
          .group = 8,
          .pairs_rows = true};
}

MicroKernel SignedByteDots(int lanes) {
  return {.sums = {kI32, lanes},
          .steps = {{1, AddSignedDots}},
          .spare_registers = 1,
          .broadcast = 1,
          .group = 4,
          .left_offset = 128};
}

MicroKernel SmallByteDots(int lanes) {
  return {.sums = {kI32, lanes},
          .steps = {{1, AddSmallDots}},
          .instructions = 2,
          .spare_registers = 2,
          .group = 4};
}

MicroKernel ShortDots(int lanes) {
  return {.sums = {kI32, lanes},
          .steps = {{1, AddDots<kI16, kI16>}},
          .instructions = 1.3,
          .spare_registers = 1,
          .unpacking = 0.7,
          .group = 2};
}

MicroKernel Bfloat16Dots(int lanes) {
  return {.sums = {kF32, lanes}, .steps = {{1, AddDots<kBF16, kBF16>}}, .group = 2};
}

MicroKernel PairedMultiplyAdd(int lanes) {
  return {.sums = {kF32, lanes},
          .steps = {{2, AddPair}, {1, AddFused}, {1, AddFused}},
          .instructions = 0.75,
          .spare_registers = 2,
          // Up to 256 bits, the load does it.
          .broadcast = lanes > 8 ? 0.7 : 0};
}

}  // namespace tunesmith
