#include "compiler/tiles/winograd/filters.h"

#include <cmath>
#include <numeric>

#include "compiler/expr/rounding.h"
#include "compiler/tiles/vector_nest.h"

namespace tunesmith {
namespace {

// On a filter's sum of squares. Below the one it counts as zeros, and above the other its products
// could overflow on the way to a result that does not.
constexpr double kLeastSquares = 1e-60;
constexpr double kMostSquares = 1e24;
// The transform adds taps, so a small one drowns. That shows where the large ones meet zeros.
constexpr double kWidestTapRatio = 128;

PackedPanels Narrowed(PackedPanels panels, const PackedFilters::Run& run) {
  panels.lanes = run.lanes;
  panels.start = panels.start + run.first;
  return panels;
}

}  // namespace

PackedFilters::PackedFilters(ProgramBuilder& program, const DenseConvolution& form,
                             const WinogradTiling& tiling)
    : form_(form),
      tiling_(tiling),
      taps_(form.taps(0) * form.taps(1)),
      matrices_(int64_t{tiling.transforms[0]->filters()} * tiling.transforms[1]->filters()),
      transformed_{.dtype = tiling.factors,
                   .lanes = tiling.lanes,
                   .width = tiling.panel_width,
                   .depth = form.channels() / tiling.group(),
                   .read_as = tiling.factors,
                   .group = tiling.group()},
      plain_(transformed_) {
  plain_.depth *= taps_;
  const int64_t plain = tiling.panels * matrices_ * transformed_.PanelSize();
  plain_.start = plain;
  scales_ = plain + tiling.panels * plain_.PanelSize();
  shares_ = scales_ + tiling.panels * tiling.panel_width;
  const int64_t elements =
      form.is_exact() ? plain * tiling.group() : shares_ + form.groups * form.channels();
  const auto fill = [&](LoopBuilder& loops, int source, int packed) {
    CopyAndTransform(loops, source, packed);
    if (form.is_exact()) return;
    FindScales(loops, packed);
    FindShares(loops, packed);
  };
  transformed_.buffer = plain_.buffer =
      program.Pack(SourceOf(form.weights), elements, fill, tiling.factors);
}

void PackedFilters::ForRuns(LoopBuilder& loops, const Expr& panel,
                            const std::function<void(const Run&)>& body) const {
  const int64_t whole = tiling_.panel_width;
  if (form_.groups == 1) return body({0, whole, tiling_.lanes, 0});
  const int64_t width = std::gcd(whole, form_.group_filters());
  const auto lanes = static_cast<int>(std::gcd<int64_t>(width, tiling_.lanes));
  loops.For("run", whole / width, [&](const Expr& run) {
    const Expr filter = panel % (tiling_.panels / tiling_.bundles) * whole + run * width;
    body({run * width, width, lanes, filter / form_.group_filters() * form_.channels()});
  });
}

RightOperand PackedFilters::Transformed(const Expr& panel, const Expr& point,
                                        const Run& run) const {
  const ToomCook& outer = *tiling_.transforms[0];
  const ToomCook& inner = *tiling_.transforms[1];
  const Expr matrix = matrices_ == tiling_.points()
                          ? point
                          : outer.FilterOf(point / inner.points()) * inner.filters() +
                                inner.FilterOf(point % inner.points());
  return Narrowed(transformed_, run).From(panel * matrices_ + matrix);
}

RightOperand PackedFilters::Plain(const Expr& panel, const Run& run) const {
  return Narrowed(plain_, run).From(panel);
}

Expr PackedFilters::PlainAt(const Expr& panel, const Expr& tap, const Expr& channel,
                            const Expr& vector) const {
  return Ramp(plain_.Locate(panel, tap * form_.channels() + channel, vector), 1, tiling_.lanes);
}

// In float64, so that what is made of them has one rounding.
Expr PackedFilters::Weights(int packed, const Expr& panel, const Expr& tap, const Expr& channel,
                            const Expr& vector) const {
  return Cast(DType::kF64, Load(packed, DType::kF32, PlainAt(panel, tap, channel, vector)));
}

void PackedFilters::CopyAndTransform(LoopBuilder& loops, int source, int packed) const {
  const ToomCook& outer = *tiling_.transforms[0];
  const Axes taps = {form_.slides[0].tap, form_.slides[1].tap};
  const auto pack = [&](const Expr& panel, const Expr& channel, const Expr& vector) {
    const Expr filters = loops.Let(
        "filters", Ramp(panel * tiling_.panel_width + Vector(vector).start, 1, tiling_.lanes) %
                       form_.filters());
    const auto given = [&](const Bindings& tap) {
      return Substitute(
          Cast(DType::kF32, Load(source, form_.weights.dtype(), form_.weights.arg(0))),
          tap + Bindings{{form_.channel.variable, channel}, {form_.filter.variable, filters}});
    };
    const auto weights = [&](int64_t tap) {
      return form_.is_exact() ? Cast(DType::kF64, given(PointAt(taps, tap)))
                              : Weights(packed, panel, tap, channel, vector);
    };
    if (!form_.is_exact()) {
      loops.For(taps, [&](const Bindings& tap) {
        const Expr number = Substitute(Ravel(VariablesOf(taps), ExtentsOf(taps)), tap);
        loops.Store(packed, PlainAt(panel, number, channel, vector), given(tap));
      });
    }

    std::vector<Exprs> halves(outer.filters());
    for (int64_t tap = 0; tap < form_.taps(1); ++tap) {
      Exprs column;
      for (int64_t above = 0; above < form_.taps(0); ++above)
        column.push_back(weights(above * form_.taps(1) + tap));
      column = Transform(loops, outer.filter, column);
      for (int i = 0; i < outer.filters(); ++i) halves[i].push_back(loops.Let("half", column[i]));
    }
    int64_t point = 0;
    for (const Exprs& half : halves) {
      for (const Expr& value : Transform(loops, tiling_.transforms[1]->filter, half)) {
        const int group = tiling_.group();
        const Expr start =
            transformed_.Locate(panel * matrices_ + point++, channel / group, vector);
        loops.Store(packed, Ramp(start * group + channel % group, group, tiling_.lanes),
                    form_.is_exact() ? RoundInto(DType::kI16, value, 0, {INT16_MIN, INT16_MAX})
                                     : Cast(DType::kF32, value));
      }
    }
  };
  loops.ParallelFor("row", tiling_.panels * form_.channels(), tiling_.tasks(),
                    [&](const Expr& row) {
                      loops.For("vector", tiling_.vectors(), [&](const Expr& vector) {
                        pack(row / form_.channels(), row % form_.channels(), vector);
                      });
                    });
}

void PackedFilters::FindScales(LoopBuilder& loops, int packed) const {
  const auto start_at = [&](std::string_view name, double value) {
    return loops.Assignable(name, Constant({DType::kF64, tiling_.lanes}, value));
  };
  const int64_t vectors = tiling_.vectors();
  loops.ParallelFor("vector", tiling_.panels * vectors, tiling_.tasks(), [&](const Expr& index) {
    const Expr total = start_at("total", 0);
    const Expr largest = start_at("largest", 0);
    const Expr least = start_at("least", HUGE_VAL);
    loops.For("tap", taps_, [&](const Expr& tap) {
      const Expr squares = start_at("squares", 0);
      loops.For("channel", form_.channels(), [&](const Expr& channel) {
        const Expr weights = Weights(packed, index / vectors, tap, channel, index % vectors);
        loops.Assign(squares, Fma(weights, weights, squares));
      });
      loops.Assign(total, total + squares);
      loops.Assign(largest, Max(largest, squares));
      loops.Assign(least, Select(Equal(squares, 0), least, Min(least, squares)));
    });
    const Expr fits =
        And(Less(total, kMostSquares), Less(largest, least * (kWidestTapRatio * kWidestTapRatio)));
    const Expr scale =
        Select(Less(total, kLeastSquares), 0, Select(fits, 1 / Sqrt(total), std::nan("")));
    loops.Store(packed, Ramp(Vector(index).start + scales_, 1, tiling_.lanes),
                Cast(DType::kF32, scale));
  });
}

void PackedFilters::FindShares(LoopBuilder& loops, int packed) const {
  const int64_t vectors = tiling_.vectors();
  const int64_t filters =
      form_.groups == 1 ? tiling_.panels * tiling_.panel_width : form_.group_filters();
  loops.ParallelFor(
      "input", form_.groups * form_.channels(), tiling_.tasks(), [&](const Expr& input) {
        const Expr first = input / form_.channels() * filters;
        const Expr squares = loops.Assignable("squares", Constant({DType::kF64, tiling_.lanes}, 0));
        loops.For("vector", first / tiling_.lanes, (first + filters - 1) / tiling_.lanes + 1,
                  [&](const Expr& index) {
                    const Expr scales = loops.Let(
                        "scales", Cast(DType::kF64, Read(packed, scales_, Vector(index))));
                    const Expr filter = Ramp(Vector(index).start - first, 1, tiling_.lanes);
                    const Expr counts = loops.Let(
                        "counts",
                        And(Not(IsNan(scales)), And(LessEqual(0, filter), Less(filter, filters))));
                    loops.For("tap", taps_, [&](const Expr& tap) {
                      const Expr scaled = Weights(packed, index / vectors, tap,
                                                  input % form_.channels(), index % vectors) *
                                          scales;
                      loops.Assign(squares, Select(counts, Fma(scaled, scaled, squares), squares));
                    });
                  });
        loops.Store(packed, input + shares_,
                    Cast(DType::kF32, ReduceLanes(Reducer::kSum, squares) / filters));
      });
}

}  // namespace tunesmith
