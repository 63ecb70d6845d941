#include "compiler/tiles/micro_kernel.h"

namespace tunesmith {
namespace {

using Factors = MicroKernel::Factors;

Expr AddFused(Factors a, Factors b, const Expr& sums) { return Fma(a[0], b[0], sums); }
Expr AddProduct(Factors a, Factors b, const Expr& sums) { return sums + a[0] * b[0]; }
Expr AddPair(Factors a, Factors b, const Expr& sums) { return Fma(a[0] + b[1], a[1] + b[0], sums); }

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

MicroKernel PairedMultiplyAdd(int lanes) {
  return {.sums = {DType::kF32, lanes},
          .steps = {{2, AddPair}, {1, AddFused}, {1, AddFused}},
          .instructions = 0.75,
          .spare_registers = 2,
          // Up to 256 bits, the load does it.
          .broadcast = lanes > 8 ? 0.7 : 0};
}

}  // namespace tunesmith
