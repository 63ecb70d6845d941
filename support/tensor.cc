#include "support/tensor.h"

#include <algorithm>
#include <cmath>
#include <random>
#include <type_traits>

#include "support/text.h"

namespace tunesmith {

int64_t CheckedElementCount(const Dims& dims) {
  if (dims.size() > kMaxRank) {
    Refuse("a tensor has {} dimensions, and the limit is {}", dims.size(), kMaxRank);
  }
  int64_t count = 1;
  for (const int64_t dim : dims) {
    if (dim < 0) Refuse("the shape {} has a negative dimension", ToString(dims));
    // An empty tensor's other dimensions still end up in strides, so they count too.
    if (__builtin_mul_overflow(count, std::max<int64_t>(dim, 1), &count) || count > kMaxElements) {
      Refuse("the shape {} has more than the limit of 2^40 elements", ToString(dims));
    }
  }
  return std::ranges::count(dims, 0) > 0 ? 0 : count;
}

std::string ToString(const Dims& dims) { return "[" + Join(dims, ", ") + "]"; }

Tensor::Tensor(DType dtype, Dims dims)
    : dtype_(dtype),
      dims_(std::move(dims)),
      bytes_(std::make_shared<std::string>(CheckedElementCount(dims_) * SizeOf(dtype), '\0')) {}

Tensor::Tensor(DType dtype, Dims dims, std::string bytes)
    : dtype_(dtype),
      dims_(std::move(dims)),
      bytes_(std::make_shared<std::string>(std::move(bytes))) {
  const int64_t needed = CheckedElementCount(dims_) * SizeOf(dtype);
  if (bytes_->size() != needed) {
    Refuse("{} {} needs {} bytes, but there are {}", Name(dtype), ToString(dims_), needed,
           bytes_->size());
  }
}

Tensor Tensor::Reshaped(Dims dims) const {
  Check(CheckedElementCount(dims) == size(), "a reshape changes the number of elements");
  Tensor reshaped = *this;
  reshaped.dims_ = std::move(dims);
  return reshaped;
}

Tensor Tensor::Retyped(DType dtype) const {
  Check(SizeOf(dtype) == SizeOf(dtype_), "another type changes the number of elements");
  Tensor retyped = *this;
  retyped.dtype_ = dtype;
  return retyped;
}

void FillRandomly(DType dtype, void* data, int64_t count, double low, double high, uint64_t seed) {
  // Knuth's 64-bit congruential generator: several times as fast as the Mersenne twister, which
  // matters for a hundred million weights.
  std::linear_congruential_engine<uint64_t, 6364136223846793005U, 1442695040888963407U, 0> random(
      std::mt19937_64{seed}());
  WithStorageType(dtype, [&]<typename Stored>(Stored) {
    std::generate_n(static_cast<Stored*>(data), count, [&] {
      const double value = low + (high - low) * static_cast<double>(random() >> 11) * 0x1p-53;
      if constexpr (kIsReal<Stored>) {
        return static_cast<Stored>(value);
      } else {
        return static_cast<Stored>(std::llround(value));
      }
    });
  });
}

}  // namespace tunesmith
