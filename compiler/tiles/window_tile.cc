#include "compiler/tiles/window_tile.h"

#include <algorithm>
#include <map>
#include <ranges>

#include "compiler/tiles/long_sum.h"
#include "compiler/tiles/vector_nest.h"
#include "support/arithmetic.h"

namespace tunesmith {
namespace {

Expr PackWeights(ProgramBuilder& program, const SlidingWindow& window) {
  const Axes axes = window.nest.reduced + Axes{window.channel};
  const Expr position = Ravel(VariablesOf(axes), ExtentsOf(axes));
  const Expr& weights = window.weights;
  const int buffer = program.Pack(
      SourceOf(weights), *AsInteger(Product(ExtentsOf(axes))),
      [&](LoopBuilder& loops, int source, int packed) {
        loops.For(axes, [&](const Bindings& point) {
          loops.Store(packed, Substitute(position, point),
                      Load(source, weights.dtype(), Substitute(weights.arg(0), point)));
        });
      });
  return Cast(window.term.dtype(), Load(buffer, weights.dtype(), position));
}

}  // namespace

WindowTiles::WindowTiles(ProgramBuilder& program, const SlidingWindow& window, const Tiling& tiling)
    : loops_(program.loops()),
      window_(window),
      tiling_(tiling),
      weights_(window.weights.defined() ? PackWeights(program, window) : Expr()) {}

void WindowTiles::Slide(const Bindings& row) const {
  if (tiling_.channels_outer) {
    return ForChannels([&](const Channels& channels) {
      ForPixels([&](const Pixels& pixels) { WriteTile(row, pixels, channels); });
    });
  }
  ForPixels([&](const Pixels& pixels) {
    ForChannels([&](const Channels& channels) { WriteTile(row, pixels, channels); });
  });
}

void WindowTiles::ForChannels(const std::function<void(const Channels&)>& body) const {
  ForChunks(
      loops_, "channels", *AsInteger(window_.channel.extent), tiling_.vectors * tiling_.lanes,
      [&](const Expr& first, int64_t count) { body(CutIntoVectors(first, count, tiling_.lanes)); });
}

// Interior tiles share a loop. The others have fixed positions, so their guards fold away.
void WindowTiles::ForPixels(const std::function<void(const Pixels&)>& body) const {
  if (!AsInteger(window_.pixel.extent)) return ForOpenPixels(body);
  const auto size = static_cast<int>(tiling_.pixels);
  const int64_t pixels = *AsInteger(window_.pixel.extent);
  const int64_t first = CeilDiv(window_.interior.min, size);
  const int64_t end = std::max(first, (window_.interior.max + 1) / size);
  const auto fixed_tiles = [&](int64_t from, int64_t to) {
    for (const Piece& tile : CutIntoVectors(from, to - from, size)) body({tile});
  };
  fixed_tiles(0, std::min(first * size, pixels));
  loops_.For("tile", first, end, [&](const Expr& tile) { body({{tile * size, size}}); });
  fixed_tiles(end * size, pixels);
}

// The borders are taken to be half a window wide, and go pixel by pixel. So does any tile between
// them that turns out to be short, or to reach the padding.
void WindowTiles::ForOpenPixels(const std::function<void(const Pixels&)>& body) const {
  const auto size = static_cast<int>(tiling_.pixels);
  const Expr& pixels = window_.pixel.extent;
  const Expr border =
      IsInteger(window_.pixel_guard, 1) ? 0 : Min(window_.tap.extent / 2, pixels / 2);
  const Expr middle = pixels - border * 2;
  const Expr tiles = (middle + (size - 1)) / size;
  const auto inside = [&](const Expr& pixel, const Expr& tap) {
    return Substitute(window_.pixel_guard,
                      {{window_.pixel.variable, pixel}, {window_.tap.variable, tap}});
  };
  loops_.For("tile", -1, tiles + 1, [&](const Expr& tile) {
    const Expr between = border + Max(Min(tile * size, middle - size), 0);
    const Expr first = loops_.Let(
        "first", Select(Less(tile, 0), 0, Select(Less(tile, tiles), between, pixels - border)));
    const Expr count =
        Select(And(LessEqual(0, tile), Less(tile, tiles)), Min(middle, size), border);
    loops_.If(
        And(Equal(count, size),
            And(inside(first, 0), inside(first + (size - 1), window_.tap.extent - 1))),
        [&] { body({{first, size}}); },
        [&] {
          loops_.For("pixel", first, first + count,
                     [&](const Expr& pixel) { body({{pixel}, true}); });
        });
  });
}

void WindowTiles::WriteTile(const Bindings& row, const Pixels& pixels,
                            const Channels& channels) const {
  const Nest& nest = window_.nest;
  Exprs totals;
  for (const Piece& piece : channels) {
    const Expr none = Identity(nest.reducer, {window_.term.dtype(), piece.lanes});
    for (int pixel = 0; pixel < pixels.lanes; ++pixel)
      totals.push_back(loops_.Assignable("total", none));
  }
  const auto add_row = [&](const Bindings& tap_row, const Expr&, int64_t) {
    const auto add = [&](bool is_inside) {
      for (size_t vector = 0; vector < channels.size(); ++vector) {
        AddRowOfTaps(row + tap_row, is_inside, pixels, channels[vector],
                     std::span(totals).subspan(vector * pixels.lanes));
      }
    };
    loops_.If(
        Substitute(window_.row_guard, row + tap_row), [&] { add(true); },
        [&] {
          if (window_.fill.defined()) add(false);
        });
  };
  ReduceInBlocks(loops_, nest.reducer, {nest.reduced, *AsInteger(window_.tap.extent)}, totals,
                 add_row);
  for (int pixel = 0; pixel < pixels.lanes; ++pixel) {
    for (size_t vector = 0; vector < channels.size(); ++vector) {
      StoreResults(loops_, nest, window_.channel.variable, channels[vector],
                   row + Bindings{{window_.pixel.variable, pixels.start + pixel}},
                   totals[vector * pixels.lanes + pixel]);
    }
  }
}

// The row's weights stay in registers, and each input goes to all its pixels at once. So it is
// loaded only once, and no step waits for the one before.
void WindowTiles::AddRowOfTaps(const Bindings& row, bool is_inside, const Pixels& pixels,
                               const Piece& channels, std::span<const Expr> totals) const {
  const auto point = [&](int pixel, int tap) {
    return row +
           Bindings{{window_.pixel.variable, pixels.start + pixel}, {window_.tap.variable, tap}};
  };
  const auto load = [&](const Expr& e, int pixel, int tap) {
    return loops_.Let("x", Vectorize(e, window_.channel.variable, channels, point(pixel, tap)));
  };

  Exprs weights;
  std::map<int64_t, std::vector<std::pair<int, int>>> uses;
  for (int tap = 0; tap < AsInteger(window_.tap.extent); ++tap) {
    if (weights_.defined()) weights.push_back(load(weights_, 0, tap));
    for (int pixel = 0; pixel < pixels.lanes; ++pixel) {
      if (window_.fill.defined() ||
          !IsInteger(Substitute(window_.pixel_guard, point(pixel, tap)), 0))
        uses[pixel * window_.pixel_stride + tap * window_.tap_stride].emplace_back(pixel, tap);
    }
  }
  for (const auto& users : std::views::values(uses)) {
    const auto add = [&](const Expr& element) {
      const Expr input = load(element, users[0].first, users[0].second);
      for (const auto& [pixel, tap] : users) {
        loops_.Assign(totals[pixel], weights.empty()
                                         ? Combine(window_.nest.reducer, totals[pixel], input)
                                         : MultiplyAdd(input, weights[tap], totals[pixel]));
      }
    };
    const Expr inside = Substitute(window_.pixel_guard, point(users[0].first, users[0].second));
    loops_.If(
        And(Bool(is_inside), pixels.tested || AsInteger(inside) ? inside : Bool(true)),
        [&] { add(window_.term); },
        [&] {
          if (window_.fill.defined()) add(window_.fill);
        });
  }
}

// A widened byte is a pair of int16 of which one is zero, and x86 multiplies those much faster.
Expr WindowTiles::MultiplyAdd(const Expr& input, const Expr& weights, const Expr& total) const {
  const bool by_pairs =
      tiling_.has_short_dots && total.dtype() == DType::kI32 &&
      Unwidened(window_.term).dtype() == DType::kU8 &&
      (window_.weights.dtype() == DType::kI8 || window_.weights.dtype() == DType::kI16);
  return by_pairs ? Dot(total, Regroup(DType::kI16, input), Regroup(DType::kI16, weights))
                  : Fma(input, weights, total);
}

}  // namespace tunesmith
