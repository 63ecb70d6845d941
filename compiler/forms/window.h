#pragma once

#include <optional>

#include "compiler/workload/nest.h"

namespace tunesmith {

// A stage seen as a window that slides over channels-last data, and keeps the channels apart.
struct SlidingWindow {
  Nest nest;
  Axes rows;  // The spatial axes outside the next two.
  Axis pixel;
  Axis channel;   // It is fixed, as the taps are.
  Axes tap_rows;  // The reduced axes outside the next.
  Axis tap;

  Expr term;  // Its input, without guards.
  // What the input is where a guard fails. Undefined if the total then stays as it is.
  Expr fill;
  Expr row_guard;            // What must hold for a row of taps,
  Expr pixel_guard;          // and for one tap of one pixel.
  Expr weights;              // A load that is the same for every pixel, if there is one.
  int64_t pixel_stride = 0;  // In the input.
  int64_t tap_stride = 0;
  Interval interior;  // The pixels whose taps are all in bounds, if their count is fixed.
};

std::optional<SlidingWindow> MatchWindow(const Workload& workload);

}  // namespace tunesmith
