#pragma once

#include <span>

#include "compiler/forms/window.h"
#include "compiler/loops/vectorize.h"
#include "compiler/tiles/program.h"

namespace tunesmith {

// A sliding window in tiles of neighbouring pixels, which share their loads. The borders are
// separate code, so padding costs neither a copy nor a test in the inner loop.
class WindowTiles {
 public:
  struct Tiling {
    int lanes;
    int64_t pixels;
    int64_t vectors;
    bool channels_outer;
    bool has_short_dots;  // The target has.
  };

  // Packs the weights, if there are any.
  WindowTiles(ProgramBuilder& program, const SlidingWindow& window, const Tiling& tiling);

  // Writes one thread's loops over the pixels and channels, at a point of the window's rows.
  void Slide(const Bindings& row) const;

 private:
  using Channels = std::vector<Piece>;
  struct Pixels : Piece {
    bool tested = false;  // Only a run can tell which of their taps are in bounds.
  };

  void ForChannels(const std::function<void(const Channels&)>& body) const;
  void ForPixels(const std::function<void(const Pixels&)>& body) const;
  void ForOpenPixels(const std::function<void(const Pixels&)>& body) const;
  void WriteTile(const Bindings& row, const Pixels& pixels, const Channels& channels) const;
  void AddRowOfTaps(const Bindings& row, bool is_inside, const Pixels& pixels,
                    const Piece& channels, std::span<const Expr> totals) const;
  Expr MultiplyAdd(const Expr& input, const Expr& weights, const Expr& total) const;

  LoopBuilder& loops_;
  const SlidingWindow& window_;
  Tiling tiling_;
  Expr weights_;  // A load from a copy that has the channels innermost.
};

}  // namespace tunesmith
