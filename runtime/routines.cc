#include "runtime/routines.h"

#include <algorithm>
#include <cstring>
#include <type_traits>

#include "runtime/ordering.h"

namespace tunesmith::runtime {
namespace {

void ReadSize(const RoutineCall& call) {
  const int64_t bytes = call.sizes[1];
  uint64_t bits = 0;
  memcpy(&bits, call.Buffer<char>(0) + call.sizes[0] * bytes, bytes);
  const int64_t unused = 64 - 8 * bytes;
  call.found[0] = call.sizes[2] != 0 ? static_cast<int64_t>(bits << unused) >> unused
                                     : static_cast<int64_t>(std::min<uint64_t>(bits, INT64_MAX));
}

void Indices(const RoutineCall& call) {
  auto* result = call.Buffer<int64_t>(0);
  const auto* indices = call.Buffer<int64_t>(1);
  call.found[0] = -1;
  for (int64_t row = 0; row < call.sizes[0]; ++row) {
    for (int64_t axis = 0; axis < call.sizes[1]; ++axis) {
      const int64_t bound = call.sizes[2 + axis];
      const int64_t index = *indices++;
      if (index < -bound || index >= bound) {
        call.found[0] = bound;
        call.found[1] = index;
        return;
      }
      *result++ = index < 0 ? index + bound : index;
    }
  }
}

void NonZero(const RoutineCall& call) {
  const int64_t rank = call.sizes[0];
  const int64_t* dims = call.sizes + 1;
  int64_t elements = 1;
  for (int64_t axis = 0; axis < rank; ++axis) elements *= dims[axis];
  int64_t count = 0;
  for (int64_t element = 0; element < elements; ++element) {
    if (call.Buffer<uint8_t>(1)[element] == 0) continue;
    int64_t rest = element;
    for (int64_t axis = rank - 1; axis >= 0; --axis) {
      call.Buffer<int64_t>(0)[count * rank + axis] = rest % dims[axis];
      rest /= dims[axis];
    }
    ++count;
  }
  call.found[0] = count;
}

// Integers wrap, and NaN spreads.
template <typename T>
T Combine(Combination combination, T a, T b) {
  using Wrapping = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
  if (combination == Combination::kSum) return static_cast<Wrapping>(a) + static_cast<Wrapping>(b);
  if (combination == Combination::kProduct)
    return static_cast<Wrapping>(a) * static_cast<Wrapping>(b);
  if (__builtin_isnan(static_cast<double>(b))) return b;
  return combination == Combination::kMaximum ? std::max(a, b) : std::min(a, b);
}

void Scatter(const RoutineCall& call) {
  const int64_t width = call.sizes[2];
  const int64_t bytes = call.sizes[3];
  const auto combination = static_cast<Combination>(call.sizes[4]);
  std::copy_n(call.Buffer<char>(1), call.sizes[0] * bytes, call.Buffer<char>(0));
  for (int64_t row = 0; row < call.sizes[1]; ++row) {
    const int64_t offset = call.Buffer<int64_t>(2)[row];
    if (combination == Combination::kReplace) {
      std::copy_n(call.Buffer<char>(3) + row * width * bytes, width * bytes,
                  call.Buffer<char>(0) + offset * bytes);
      continue;
    }
    WithElement(call.sizes[5], [&]<typename T>(T) {
      T* place = call.Buffer<T>(0) + offset;
      const T* updates = call.Buffer<T>(3) + row * width;
      for (int64_t i = 0; i < width; ++i) place[i] = Combine(combination, place[i], updates[i]);
    });
  }
}

void Cumulate(const RoutineCall& call) {
  const int64_t n = call.sizes[1];
  const int64_t inner = call.sizes[2];
  const auto combination = static_cast<Combination>(call.sizes[5]);
  WithElement(call.sizes[6], [&]<typename T>(T) {
    using Total = std::conditional_t<std::is_integral_v<T>, T, double>;
    for (int64_t line = 0; line < call.sizes[0] * inner; ++line) {
      Total total = combination == Combination::kProduct ? 1 : 0;
      for (int64_t step = 0; step < n; ++step) {
        const int64_t along = call.sizes[4] != 0 ? n - 1 - step : step;
        const int64_t at = (line / inner * n + along) * inner + line % inner;
        const Total next = Combine<Total>(combination, total, call.Buffer<T>(1)[at]);
        call.Buffer<T>(0)[at] = static_cast<T>(call.sizes[3] != 0 ? total : next);
        total = next;
      }
    }
  });
}

// Long division, in which every subtraction is exact.
double RemainderOf(double a, double b) {
  const double divisor = __builtin_fabs(b);
  double rest = __builtin_fabs(a);
  if (!__builtin_isfinite(rest) || !(divisor > 0)) return __builtin_nan("");
  double multiple = divisor;
  while (multiple * 2 <= rest) multiple *= 2;
  while (rest >= divisor) {
    if (rest >= multiple) rest -= multiple;
    multiple /= 2;
  }
  return __builtin_copysign(rest, a);
}

void Remainder(const RoutineCall& call) {
  std::transform(call.Buffer<double>(1), call.Buffer<double>(1) + call.sizes[0],
                 call.Buffer<double>(2), call.Buffer<double>(0), RemainderOf);
}

// SplitMix64, which can start anywhere in its stream.
void Noise(const RoutineCall& call) {
  std::generate_n(call.Buffer<double>(0), call.sizes[0], [&] {
    uint64_t bits =
        (++*call.draws + (static_cast<uint64_t>(call.sizes[1]) << 32)) * 0x9e3779b97f4a7c15;
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
    return (static_cast<double>((bits ^ (bits >> 31)) >> 12) + 0.5) * 0x1p-52;
  });
}

}  // namespace

void RunRoutine(Routine routine, const RoutineCall& call) {
  switch (routine) {
    case Routine::kReadSize: return ReadSize(call);
    case Routine::kIndices: return Indices(call);
    case Routine::kNonZero: return NonZero(call);
    case Routine::kTopK: return TopK(call);
    case Routine::kUnique: return Unique(call);
    case Routine::kNonMaxSuppression: return NonMaxSuppression(call);
    case Routine::kScatter: return Scatter(call);
    case Routine::kCumulate: return Cumulate(call);
    case Routine::kRemainder: return Remainder(call);
    case Routine::kNoise: return Noise(call);
  }
}

}  // namespace tunesmith::runtime
