#pragma once

#include <cstdint>

namespace tunesmith::runtime {

// Irregular operators, which run as ordinary code on dense, row-major buffers. None can fail, and
// none reads outside its buffers whatever they hold. The comments list the buffers, then the sizes,
// then what is found. Indices and counts are int64.
enum class Routine : int64_t {
  // integers; position, bytes of an element, whether signed; that element.
  kReadSize,
  // Checks indices, and turns those that count from the end.
  // result, indices [rows, k]; rows, k, k bounds; the bound that one broke or else -1, that index.
  kIndices,
  // coordinates [count, rank], mask; rank, dimensions; count.
  kNonZero,
  // Ties go to the lower index, and NaN is the largest.
  // indices [rows, k], room [n], keys [rows, n]; rows, n, k, whether largest first, Element.
  kTopK,
  // Finds the distinct rows.
  // first [count], inverse [n], counts [count], room [n], keys [n, width]; n, width, whether
  // sorted, Element; count.
  kUnique,
  // selected [count, 3], room [n], boxes [batch, n, 4], scores [batch, classes, n], overlap, least
  // score; batch, classes, n, most for a class, whether centred, whether a least score counts;
  // count.
  kNonMaxSuppression,
  // Copies data, then puts each row of updates at its offset, which must be in range.
  // result, data, offsets [rows], updates [rows, width]; elements, rows, width, bytes of an
  // element, Combination, Element.
  kScatter,
  // result, x [outer, n, inner]; outer, n, inner, whether exclusive, whether reversed, Combination,
  // Element.
  kCumulate,
  // As C's fmod, in float64.
  // result, a, b; elements.
  kRemainder,
  // Draws float64 evenly from between 0 and 1.
  // result; elements, seed.
  kNoise,
};

// The types that routines compute in.
enum class Element : int64_t { kF32, kF64, kI64, kU64 };

enum class Combination : int64_t { kReplace, kSum, kProduct, kMaximum, kMinimum };

struct RoutineCall {
  void* const* buffers;  // The outputs, then the inputs.
  const int64_t* sizes;
  int64_t* found;             // Has room for kMaxFound.
  uint64_t* draws = nullptr;  // How many random numbers the session has drawn.

  template <typename T>
  T* Buffer(int index) const {
    return static_cast<T*>(buffers[index]);
  }
};

constexpr int kMaxFound = 2;

void RunRoutine(Routine routine, const RoutineCall& call);

}  // namespace tunesmith::runtime
