#pragma once

#include <string>
#include <vector>

#include "support/tensor.h"

namespace tunesmith {

// What the user has said of a dimension. One size fixes it. A list or a range leaves it open, and
// says where to be fast.
struct SizeWish {
  Dims sizes;  // Ascending. Of a range, its two ends.
  bool is_range = false;

  bool is_open() const { return sizes.size() > 1; }
  bool operator==(const SizeWish&) const = default;
};
using ShapeWish = std::vector<SizeWish>;

ShapeWish Exactly(const Dims& dims);

// As flags have them: "128", "1..512", "16,128" and "1..8x3".
std::string ToString(const SizeWish& wish);
std::string ToString(const ShapeWish& wish);

// What a dimension counts, as far as its name and its place tell.
enum class SizeRole : uint8_t { kBatch, kLength, kPast, kPixels, kAudio };
SizeRole RoleOf(std::string name, size_t axis, size_t rank);

int64_t UsualSize(SizeRole role);

// Where to be fast, for a dimension of which nothing is said. `alone` means that no other is open.
Dims SamplesFor(SizeRole role, bool alone);
// A few sizes that cover a wish.
Dims SamplesFor(const SizeWish& wish);

}  // namespace tunesmith
