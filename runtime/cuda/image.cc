#include "runtime/cuda/image.h"

#include "runtime/arithmetic.h"
#include "runtime/last_error.h"

namespace tunesmith::runtime {

bool GpuImage::CountBlocks(const Launch& launch, const int64_t* sizes, int64_t& blocks) const {
  int64_t pending[Term::kMostPending] = {};
  int64_t* top = pending;
  bool fits = true;
  for (const auto& [kind, what] : (*this)[launch.blocks]) {
    if (kind != Term::Kind::kArithmetic) {
      *top++ = kind == Term::Kind::kSize ? sizes[what] : what;
      continue;
    }
    const auto operation = static_cast<Arithmetic>(what);
    top -= operation == Arithmetic::kSelect ? 2 : 1;
    fits &= Calculate(operation, top - 1, top[-1]);
  }
  blocks = pending[0];
  return (fits && blocks <= INT32_MAX) || Failure("a tensor is too large for one launch on a GPU");
}

}  // namespace tunesmith::runtime
