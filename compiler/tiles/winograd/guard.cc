#include "compiler/tiles/winograd/guard.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "compiler/tiles/vector_nest.h"
#include "runtime/kernel.h"
#include "support/arithmetic.h"

namespace tunesmith {
namespace {

constexpr DType kFloat = DType::kF32;

// The largest errors of a patch come to about this, times its inputs' root mean square and the
// tiling's error growth.
constexpr double kRounding = 8e-8;
// That may be this share of a pixel's largest sum, or of the span of a filter's: half of what a
// whole model is allowed.
constexpr double kTolerance = 1e-4;

constexpr int kLeast = 0;
constexpr int kGreatest = 1;

// Sums of squares start here. So they are never subnormal, which is slow, and zeros pass.
Expr Faint(int lanes) { return Constant({kFloat, lanes}, 1e-32); }

// Whether the epilogue may cut large sums down to small results, as a ReLU6 or a sigmoid does.
bool Saturates(const Nest& nest) {
  return std::ranges::any_of(
      std::array{Op::kMin, Op::kTanh, Op::kErf, Op::kExp, Op::kDiv}, [&](Op op) {
        return std::ranges::any_of(FindAll(nest.value, op),
                                   [&](const Expr& e) { return DependsOn(e, nest.total); });
      });
}

}  // namespace

ErrorGuard::ErrorGuard(LoopBuilder& loops, const DenseConvolution& form,
                       const WinogradTiling& tiling, const PackedFilters& filters)
    : loops_(loops),
      form_(form),
      tiling_(tiling),
      filters_(filters),
      patches_(PatchCount(form, tiling)),
      extremes_row_(RoundUp(form.filters(), runtime::kAlignment / sizeof(float))),
      limits_(loops.Scratch(kFloat, tiling.bundles * patches_)),
      extremes_(loops.Scratch(kFloat, extremes_row_ * 2 * tiling.threads)),
      doubts_(loops.Scratch(DType::kBool, tiling.panels * patches_)) {
  loops.For("worker", tiling.threads, [&](const Expr& worker) {
    loops.For("vector", extremes_row_ / tiling.lanes, [&](const Expr& vector) {
      const Piece piece{vector * tiling.lanes, tiling.lanes};
      loops.Store(extremes_, ExtremesAt(worker, kLeast, piece), Constant({kFloat}, HUGE_VAL));
      loops.Store(extremes_, ExtremesAt(worker, kGreatest, piece), Constant({kFloat}, -HUGE_VAL));
    });
  });
}

void ErrorGuard::WatchInputs(const Expr& patch, const Expr& bundle,
                             const Transformer& transform) const {
  const auto rest =
      static_cast<int>(form_.groups / tiling_.bundles * form_.channels() % tiling_.lanes);
  const Expr of_vectors = loops_.Assignable("energy", Faint(tiling_.lanes));
  const Expr of_rest = loops_.Assignable("energy", Faint(std::max(rest, 1)));
  transform([&](const Piece& channels, const Exprs& inputs) {
    Expr squares = Faint(channels.lanes);
    for (const Expr& input : inputs) squares = Fma(input, input, squares);
    const Expr& energy = channels.lanes == tiling_.lanes ? of_vectors : of_rest;
    loops_.Assign(energy, Fma(squares, filters_.Shares(channels), energy));
  });
  const double size = kRounding * tiling_.error_growth / kTolerance;
  loops_.Store(limits_, bundle * patches_ + patch,
               (ReduceLanes(Reducer::kSum, of_vectors) + ReduceLanes(Reducer::kSum, of_rest)) *
                   (size * size / static_cast<double>(tiling_.points())));
}

void ErrorGuard::WatchOutputs(const Expr& patch, const Expr& panel, const Expr& worker,
                              const std::function<void(const WatchRow&)>& transform) const {
  const Expr limit = loops_.Let("limit", Limit(tiling_.BundleOf(panel), patch));
  const Expr trusted = loops_.Assignable("trusted", Bool(true));
  transform([&](const Transformer& transform_row) {
    Exprs squares(tiling_.transforms[1]->outputs());
    for (Expr& of_pixel : squares) of_pixel = loops_.Assignable("squares", Faint(tiling_.lanes));
    transform_row([&](const Piece& filters, const Exprs& sums) {
      const Expr scales = loops_.Let("scales", filters_.Scales(filters));
      for (size_t pixel = 0; pixel < sums.size(); ++pixel) {
        const Expr scaled = sums[pixel] * scales;
        loops_.Assign(squares[pixel], Fma(scaled, scaled, squares[pixel]));
      }
      Widen(worker, filters, sums, sums);
    });
    for (const Expr& of_pixel : squares)
      loops_.Assign(trusted, And(trusted, AnyLane(Less(limit, of_pixel))));
  });
  loops_.Store(doubts_, panel * patches_ + patch, Not(trusted));
}

void ErrorGuard::CheckFilters() const {
  const int lanes = tiling_.lanes;
  const int64_t vectors = CeilDiv(form_.filters(), lanes);
  loops_.For("worker", 1, tiling_.threads, [&](const Expr& worker) {
    loops_.For("vector", vectors, [&](const Expr& vector) {
      const Piece filters{vector * lanes, lanes};
      Widen(0, filters, {Extreme(worker, kLeast, filters)}, {Extreme(worker, kGreatest, filters)});
    });
  });
  const Expr ceiling = Saturates(form_.nest) ? LargestResult() : Constant({kFloat}, HUGE_VAL);
  const int64_t each = vectors / tiling_.bundles;
  loops_.For("bundle", tiling_.bundles, [&](const Expr& bundle) {
    const Expr highest = loops_.Assignable("highest", Constant({kFloat}, 0));
    loops_.For("patch", patches_, [&](const Expr& patch) {
      loops_.Assign(highest, Max(highest, Limit(bundle, patch)));
    });
    loops_.For("vector", bundle * each, (bundle + 1) * each,
               [&](const Expr& vector) { CheckVector(vector, highest, ceiling); });
  });
}

void ErrorGuard::CheckVector(const Expr& vector, const Expr& highest, const Expr& ceiling) const {
  const int lanes = tiling_.lanes;
  const Expr panel = vector / tiling_.vectors();
  const Piece filters{vector * lanes, lanes};
  const Expr least = Extreme(0, kLeast, filters);
  const Expr greatest = Extreme(0, kGreatest, filters);
  const Expr span = Min(greatest - least, ceiling) * filters_.Scales(filters);
  // A filter of zeros, or one that has read nothing else.
  const Expr silent =
      Or(Equal(filters_.Scales(filters), 0), And(Equal(least, 0), Equal(greatest, 0)));
  const Expr room = loops_.Let(
      "room", ReduceLanes(Reducer::kMin, Select(silent, HUGE_VAL, Fma(span, span, Faint(lanes)))));
  loops_.If(Not(Less(highest, room)), [&] {
    loops_.For("patch", patches_, [&](const Expr& patch) {
      const Expr item = panel * patches_ + patch;
      loops_.Store(doubts_, item,
                   Or(Doubts(item), Not(Less(Limit(tiling_.BundleOf(panel), patch), room))));
    });
  });
}

Expr ErrorGuard::Limit(const Expr& bundle, const Expr& patch) const {
  return Load(limits_, kFloat, bundle * patches_ + patch);
}

// Nearly: whatever else the epilogue reads is taken at the first pixel.
Expr ErrorGuard::LargestResult() const {
  const Expr largest = loops_.Assignable("largest", Constant({kFloat}, 0));
  const Bindings pixel = Bind(VariablesOf(form_.pixels), Exprs(form_.pixels.size(), 0));
  loops_.For("end", 2, [&](const Expr& which) {
    ForVectors(loops_, form_.filters(), tiling_.lanes, [&](const Piece& filters) {
      const Expr results =
          Vectorize(Cast(kFloat, form_.nest.value), form_.filter.variable, filters,
                    pixel + Bindings{{form_.nest.total, Extreme(0, which, filters)}});
      loops_.Assign(largest, Max(largest, ReduceLanes(Reducer::kMax, Abs(results))));
    });
  });
  return largest;
}

Expr ErrorGuard::ExtremesAt(const Expr& worker, const Expr& which, const Piece& filters) const {
  return Ramp((worker * 2 + which) * extremes_row_ + filters.start, 1, filters.lanes);
}

Expr ErrorGuard::Extreme(const Expr& worker, const Expr& which, const Piece& filters) const {
  return Load(extremes_, kFloat, ExtremesAt(worker, which, filters));
}

void ErrorGuard::Widen(const Expr& worker, const Piece& filters, const Exprs& lows,
                       const Exprs& highs) const {
  loops_.Store(extremes_, ExtremesAt(worker, kLeast, filters),
               std::accumulate(lows.begin(), lows.end(), Extreme(worker, kLeast, filters), Min));
  loops_.Store(
      extremes_, ExtremesAt(worker, kGreatest, filters),
      std::accumulate(highs.begin(), highs.end(), Extreme(worker, kGreatest, filters), Max));
}

}  // namespace tunesmith
