#include "runtime/ordering.h"

#include <algorithm>
#include <numeric>

namespace tunesmith::runtime {
namespace {

// A total order, as sorting needs. NaN comes last.
template <typename T>
int Order(T a, T b) {
  if (__builtin_isunordered(static_cast<double>(a), static_cast<double>(b))) {
    return __builtin_isnan(static_cast<double>(a)) - __builtin_isnan(static_cast<double>(b));
  }
  return a < b ? -1 : a > b;
}

// Orders indices by their keys, and equal keys by index.
template <typename T>
auto ByKey(const T* keys, bool descending) {
  return [=](int64_t a, int64_t b) {
    const int order = Order(keys[a], keys[b]);
    return order == 0 ? a < b : (order > 0) == descending;
  };
}

struct Box {
  Box(const float* numbers, bool centred) {
    for (int axis = 0; axis < 2; ++axis) {
      const float first = numbers[axis];
      const float second = numbers[axis + 2];
      low[axis] = centred ? first - second / 2 : std::min(first, second);
      high[axis] = centred ? first + second / 2 : std::max(first, second);
    }
  }

  float Area() const { return (high[0] - low[0]) * (high[1] - low[1]); }

  // The intersection over the union.
  float Overlap(const Box& other) const {
    float shared = 1;
    for (int axis = 0; axis < 2; ++axis) {
      shared *= std::max(
          std::min(high[axis], other.high[axis]) - std::max(low[axis], other.low[axis]), 0.0F);
    }
    return shared > 0 ? shared / (Area() + other.Area() - shared) : 0;
  }

  float low[2];
  float high[2];
};

}  // namespace

void TopK(const RoutineCall& call) {
  const int64_t n = call.sizes[1];
  const int64_t k = call.sizes[2];
  auto* order = call.Buffer<int64_t>(1);
  WithElement(call.sizes[4], [&]<typename T>(T) {
    for (int64_t row = 0; row < call.sizes[0]; ++row) {
      std::iota(order, order + n, int64_t{0});
      std::partial_sort(order, order + k, order + n,
                        ByKey(call.Buffer<T>(2) + row * n, call.sizes[3] != 0));
      std::copy_n(order, k, call.Buffer<int64_t>(0) + row * k);
    }
  });
}

void Unique(const RoutineCall& call) {
  const int64_t n = call.sizes[0];
  const int64_t width = call.sizes[1];
  auto* first = call.Buffer<int64_t>(0);
  auto* inverse = call.Buffer<int64_t>(1);
  auto* counts = call.Buffer<int64_t>(2);
  auto* room = call.Buffer<int64_t>(3);
  int64_t count = 0;
  WithElement(call.sizes[3], [&]<typename T>(T) {
    const auto compare = [&, keys = call.Buffer<T>(4)](int64_t a, int64_t b) {
      int order = 0;
      for (int64_t i = 0; i < width && order == 0; ++i)
        order = Order(keys[a * width + i], keys[b * width + i]);
      return order;
    };
    std::iota(room, room + n, int64_t{0});
    std::sort(room, room + n, [&](int64_t a, int64_t b) {
      const int order = compare(a, b);
      return order == 0 ? a < b : order < 0;
    });
    for (int64_t i = 0; i < n; ++i) {
      if (i == 0 || compare(room[i - 1], room[i]) != 0) first[count++] = room[i];
      inverse[room[i]] = first[count - 1];
    }
  });
  if (call.sizes[2] == 0) std::sort(first, first + count);

  // So far `inverse` names the first equal row, and not its place among the distinct ones.
  for (int64_t place = 0; place < count; ++place) room[first[place]] = place;
  std::fill_n(counts, count, 0);
  for (int64_t row = 0; row < n; ++row) ++counts[inverse[row] = room[inverse[row]]];
  call.found[0] = count;
}

void NonMaxSuppression(const RoutineCall& call) {
  const int64_t classes = call.sizes[1];
  const int64_t n = call.sizes[2];
  const bool centred = call.sizes[4] != 0;
  auto* selected = call.Buffer<int64_t[3]>(0);
  auto* waiting = call.Buffer<int64_t>(1);
  const float most_overlap = *call.Buffer<float>(4);
  int64_t count = 0;
  for (int64_t list = 0; list < call.sizes[0] * classes; ++list) {
    const float* boxes = call.Buffer<float>(2) + list / classes * n * 4;
    const float* scores = call.Buffer<float>(3) + list * n;
    int64_t* end = waiting;
    for (int64_t box = 0; box < n; ++box) {
      if (call.sizes[5] == 0 || scores[box] > *call.Buffer<float>(5)) *end++ = box;
    }
    // A heap, because most boxes are never reached.
    const auto later = [before = ByKey(scores, true)](int64_t a, int64_t b) {
      return before(b, a);
    };
    std::make_heap(waiting, end, later);
    for (const int64_t start = count; end != waiting && count - start < call.sizes[3]; --end) {
      const int64_t best = *waiting;
      std::pop_heap(waiting, end, later);
      const Box box(boxes + 4 * best, centred);
      const auto suppresses = [&](const int64_t* kept) {
        return box.Overlap(Box(boxes + 4 * kept[2], centred)) > most_overlap;
      };
      if (std::any_of(selected + start, selected + count, suppresses)) continue;
      std::ranges::copy(std::initializer_list<int64_t>{list / classes, list % classes, best},
                        selected[count++]);
    }
  }
  call.found[0] = count;
}

}  // namespace tunesmith::runtime
