#include "compiler/tiles/gpu/team_product.h"

#include "compiler/tiles/blocking.h"

namespace tunesmith {
namespace {

void MultiplyColumns(LoopBuilder& loops, const GpuProduct& form, const Walk& depth, const Expr& b,
                     const Team& team, int64_t unroll, const Walk::Place& columns,
                     const Expr& inside) {
  const auto rows = static_cast<int64_t>(form.row_count);
  const int count = columns.piece.lanes;
  const auto point = [&](int64_t sum) {
    return columns.point + PointAt(form.rows, sum / count) +
           Bindings{{columns.axis, columns.piece.start + sum % count}};
  };
  std::vector<RunningTotal> sums;
  for (int64_t sum = 0; sum < rows * count; ++sum)
    sums.emplace_back(loops, Reducer::kSum, form.nest.term.type(), form.depth / team.size);
  ForEveryNth(loops, team.Member(), team.size, depth.count(), unroll, [&](const Expr& position) {
    const Walk::Place place = depth.At(loops, position);
    for (int64_t sum = 0; sum < sums.size(); ++sum) {
      const Expr left = Cast(form.nest.term.dtype(), place(form.a, point(sum)));
      const Expr right = Cast(form.nest.term.dtype(), place(b, point(sum)));
      for (int lane = 0; lane < left.lanes(); ++lane)
        sums[sum].Add(Lanes(left, lane, 1) * Lanes(right, lane, 1));
    }
  });
  // Members take turns to write.
  for (int64_t sum = 0; sum < sums.size(); ++sum) {
    const Expr total = team.Reduce(loops, Reducer::kSum, sums[sum].Total());
    loops.If(And(inside, Equal(team.Member(), sum % team.size)), [&] {
      const Bindings at = point(sum) + Bindings{{form.nest.total, total}};
      loops.Store(form.nest.operand, Substitute(form.nest.at[0], at),
                  Substitute(form.nest.value, at));
    });
  }
}

}  // namespace

void LowerTeamProduct(ProgramBuilder& program, const GpuProduct& form, const Walk& depth,
                      const TeamTiling& tiling) {
  const Axes outputs = form.batch + Axes{form.column};
  const Expr b = PackDensely(program, outputs + form.nest.reduced, form.b);
  const Walk columns(outputs, tiling.columns);
  const int64_t teams = tiling.threads / tiling.team;
  LoopBuilder& loops = program.loops();
  loops.Launch({CeilDiv(columns.count(), teams), tiling.threads},
               [&](const Expr& block, const Expr& thread) {
                 const Team team{thread, tiling.threads, tiling.team};
                 const Expr position = loops.Let("position", block * teams + team.Number());
                 MultiplyColumns(loops, form, depth, b, team, tiling.unroll,
                                 columns.At(loops, Min(position, columns.count() - 1)),
                                 IsInside(position, columns.count(), teams));
               });
}

}  // namespace tunesmith
