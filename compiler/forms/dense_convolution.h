#pragma once

#include <array>
#include <optional>

#include "compiler/workload/nest.h"

namespace tunesmith {

// A stage seen as a dense convolution with constant weights, whose window slides along one or two
// axes. It sums float32, or products of unsigned and signed bytes. With groups, each run of filters
// reads a run of channels of its own.
struct DenseConvolution {
  struct Slide {
    Axis position;  // Spatial.
    Axis tap;       // Reduced.
    int64_t stride = 1;
  };

  Workload workload;
  Nest nest;
  Expr input;  // Loads.
  Expr weights;
  Axes pixels;   // Every spatial axis but the next, those that slide included.
  Axis filter;   // Of all groups.
  Axis channel;  // Of one. `input` reads the first, and the others follow it.
  int64_t groups = 1;
  // The outer one first. With a one-dimensional window, that one has a single position and tap.
  std::array<Slide, 2> slides;

  // The number of the slide whose position is along `axis`, or 2.
  int SlideAlong(const Axis& axis) const {
    return Same(axis.variable, slides[0].position.variable)   ? 0
           : Same(axis.variable, slides[1].position.variable) ? 1
                                                              : 2;
  }

  bool is_exact() const { return input.dtype() == DType::kU8; }
  int64_t channels() const { return *AsInteger(channel.extent); }
  int64_t filters() const { return *AsInteger(filter.extent); }
  int64_t group_filters() const { return filters() / groups; }
  int64_t taps(int slide) const { return *AsInteger(slides[slide].tap.extent); }
};

std::optional<DenseConvolution> MatchDenseConvolution(const Workload& workload);

}  // namespace tunesmith
