#pragma once

#include <cstdint>
#include <cstring>
#include <memory>
#include <string>
#include <vector>

#include "support/dtype.h"

namespace tunesmith {

using Dims = std::vector<int64_t>;

constexpr int kMaxRank = 16;
constexpr int64_t kMaxElements = int64_t{1} << 40;

// The product of `dims`. Refuses negative sizes, and shapes past the limits above.
int64_t CheckedElementCount(const Dims& dims);

std::string ToString(const Dims& dims);  // "[1, 3, 224, 224]"

// A dense, row-major array on the host. Copies share their elements.
class Tensor {
 public:
  Tensor(DType dtype, Dims dims);  // Zero-filled.
  Tensor(DType dtype, Dims dims, std::string bytes);

  // Converts each of `values` to `dtype`.
  template <typename T>
  static Tensor Of(DType dtype, Dims dims, const std::vector<T>& values) {
    Tensor tensor(dtype, std::move(dims));
    Check(values.size() == tensor.size(), "the values do not fill the tensor");
    WithStorageType(dtype, [&]<typename Stored>(Stored) {
      auto* elements = reinterpret_cast<Stored*>(tensor.data());
      for (const T value : values) {
        *elements++ =
            dtype == DType::kBool ? static_cast<Stored>(value != 0) : static_cast<Stored>(value);
      }
    });
    return tensor;
  }

  template <typename T>
  std::vector<T> ToVector() const {
    return WithStorageType(dtype_, [&]<typename Stored>(Stored) {
      const auto* elements = reinterpret_cast<const Stored*>(data());
      return std::vector<T>(elements, elements + size());
    });
  }

  Tensor Reshaped(Dims dims) const;
  Tensor Retyped(DType dtype) const;  // The same bytes, as a type of the same size.

  DType dtype() const { return dtype_; }
  const Dims& dims() const { return dims_; }
  int64_t size() const { return std::ssize(*bytes_) / SizeOf(dtype_); }
  std::string_view bytes() const { return *bytes_; }
  const char* data() const { return bytes_->data(); }
  char* data() { return bytes_->data(); }

 private:
  DType dtype_;
  Dims dims_;
  std::shared_ptr<std::string> bytes_;
};

// Fills `count` elements with seeded values drawn evenly from [low, high].
void FillRandomly(DType dtype, void* data, int64_t count, double low, double high, uint64_t seed);

}  // namespace tunesmith
