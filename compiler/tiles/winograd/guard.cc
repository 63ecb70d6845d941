#include "compiler/tiles/winograd/guard.h"

#include <cmath>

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

enum : uint8_t { kLeast, kGreatest };

// Sums of squares start here. So they are never subnormal, which is slow, and zeros pass.
Expr Faint(int lanes) { return Constant({kFloat, lanes}, 1e-32); }

Expr AnyLane(const Expr& mask) {
  Expr any = Bool(false);
  for (int lane = 0; lane < mask.lanes(); ++lane) any = Or(any, Lanes(mask, lane, 1));
  return any;
}

}  // namespace

ErrorGuard::ErrorGuard(LoopBuilder& loops, const DenseConvolution& form,
                       const WinogradTiling& tiling, const PackedFilters& filters)
    : loops_(loops),
      form_(form),
      tiling_(tiling),
      filters_(filters),
      extremes_row_(RoundUp(form.filters(), runtime::kAlignment / sizeof(float))),
      limits_(loops.Scratch(kFloat, tiling.patches)),
      extremes_(loops.Scratch(kFloat, extremes_row_ * 2 * tiling.threads)),
      doubts_(loops.Scratch(DType::kBool, tiling.panels * tiling.patches)) {
  loops.For("worker", tiling.threads, [&](const Expr& worker) {
    loops.For("vector", extremes_row_ / tiling.lanes, [&](const Expr& vector) {
      const Expr filter = vector * tiling.lanes;
      loops.Store(extremes_, ExtremesAt(worker, kLeast, filter), Constant({kFloat}, HUGE_VAL));
      loops.Store(extremes_, ExtremesAt(worker, kGreatest, filter), Constant({kFloat}, -HUGE_VAL));
    });
  });
}

void ErrorGuard::WatchInputs(const Expr& patch, const Transformer& transform) const {
  const auto rest = static_cast<int>(form_.channels() % tiling_.lanes);
  const Expr of_vectors = loops_.Assignable("energy", Faint(tiling_.lanes));
  const Expr of_rest = loops_.Assignable("energy", Faint(std::max(rest, 1)));
  transform([&](const Piece& channels, const Exprs& inputs) {
    Expr squares = Faint(channels.lanes);
    for (const Expr& input : inputs) squares = Fma(input, input, squares);
    const Expr& energy = channels.lanes == tiling_.lanes ? of_vectors : of_rest;
    loops_.Assign(energy, Fma(squares, filters_.Shares(channels), energy));
  });
  const double size = kRounding * tiling_.error_growth / kTolerance;
  loops_.Store(limits_, patch,
               (ReduceLanes(Reducer::kSum, of_vectors) + ReduceLanes(Reducer::kSum, of_rest)) *
                   (size * size / static_cast<double>(tiling_.points())));
}

void ErrorGuard::WatchOutputs(const Expr& patch, const Expr& panel, const Expr& worker,
                              const std::function<void(const WatchRow&)>& transform) const {
  const Expr limit = loops_.Let("limit", Load(limits_, kFloat, patch));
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
      Widen(worker, filters, sums);
    });
    for (const Expr& of_pixel : squares)
      loops_.Assign(trusted, And(trusted, AnyLane(Less(limit, of_pixel))));
  });
  loops_.Store(doubts_, panel * tiling_.patches + patch, Not(trusted));
}

void ErrorGuard::CheckFilters() const {
  const Expr limits = loops_.Assignable("limits", Constant({kFloat}, 0));
  loops_.For("patch", tiling_.patches, [&](const Expr& patch) {
    loops_.Assign(limits, limits + Load(limits_, kFloat, patch));
  });
  const Expr limit = loops_.Let("limit", limits / static_cast<double>(tiling_.patches));
  loops_.For("vector", CeilDiv(form_.filters(), tiling_.lanes), [&](const Expr& vector) {
    const Piece filters{vector * tiling_.lanes, tiling_.lanes};
    const auto extreme = [&](const Expr& worker, int which) {
      return Load(extremes_, kFloat, ExtremesAt(worker, which, filters.start));
    };
    const Expr least = loops_.Assignable("least", extreme(0, kLeast));
    const Expr greatest = loops_.Assignable("greatest", extreme(0, kGreatest));
    loops_.For("worker", 1, tiling_.threads, [&](const Expr& worker) {
      loops_.Assign(least, Min(least, extreme(worker, kLeast)));
      loops_.Assign(greatest, Max(greatest, extreme(worker, kGreatest)));
    });
    const Expr scales = filters_.Scales(filters);
    const Expr span = (greatest - least) * scales;
    const Expr trusted = Or(Equal(scales, 0), Less(limit, Fma(span, span, Faint(filters.lanes))));
    loops_.If(AnyLane(Not(trusted)), [&] {
      loops_.For("patch", tiling_.patches, [&](const Expr& patch) {
        loops_.Store(doubts_, vector / tiling_.vectors() * tiling_.patches + patch, Bool(true));
      });
    });
  });
}

Expr ErrorGuard::ExtremesAt(const Expr& worker, int which, const Expr& filter) const {
  return Ramp((worker * 2 + which) * extremes_row_ + filter, 1, tiling_.lanes);
}

void ErrorGuard::Widen(const Expr& worker, const Piece& filters, const Exprs& sums) const {
  for (const int which : {kLeast, kGreatest}) {
    const Expr at = ExtremesAt(worker, which, filters.start);
    Expr extreme = Load(extremes_, kFloat, at);
    for (const Expr& sum : sums) extreme = which == kLeast ? Min(extreme, sum) : Max(extreme, sum);
    loops_.Store(extremes_, at, extreme);
  }
}

}  // namespace tunesmith
