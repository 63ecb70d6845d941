#include "compiler/tiles/gpu/coded/block.h"

#include "compiler/tiles/blocking.h"
#include "compiler/tiles/vector_nest.h"
#include "support/arithmetic.h"

namespace tunesmith {
namespace {

constexpr int64_t kPanel = CodedPanels::kWidth;

// The totals of a team's warps meet in shared memory, from where neighbouring threads write
// neighbouring results.
void WriteBlock(LoopBuilder& loops, const CodedProduct& form, const GpuModel& gpu,
                const CodedTiling& tiling, const CodedPanels& weights, const Expr& top,
                const Expr& left, const Expr& thread) {
  const Contraction& product = form.product;
  const Expr rows = Product(ExtentsOf(product.rows));
  const int64_t results = tiling.rows * tiling.columns();
  const int shared = loops.Shared(DType::kF32, tiling.team_warps() * results);
  const Expr own_first = loops.Let("own", thread / (kPanel * tiling.team) * tiling.panels);

  CodedBlock block{loops, form, tiling, weights, thread};
  for (int64_t panel = 0; panel < tiling.panels; ++panel) {
    block.panels.push_back(
        loops.Let("panel", Min(left / kPanel + own_first + panel, CodedPanels::Count(form) - 1)));
  }
  block.point_of = [&](const Expr& row) {
    return Walk(product.rows, 1).At(loops, Min(top + row, rows - 1)).point;
  };
  block.finish = [&](const Expr& row, size_t panel, const Expr& within, const Expr& totals) {
    const Expr first = thread / kWarpSize % tiling.team_warps() * results + row * tiling.columns() +
                       (own_first + panel) * kPanel + within;
    loops.Store(shared, Ramp(first, 1, totals.lanes()), totals);
  };
  if (tiling.tensor_cores != 0) {
    SumOnTensorCores(block, *TensorCoreFor(form, gpu));
  } else {
    SumInRegisters(block);
  }
  loops.Barrier();

  ForEveryNth(loops, thread, tiling.threads, results, 1, [&](const Expr& result) {
    const Expr row = top + result / tiling.columns();
    const Expr column = left + result % tiling.columns();
    const Expr inside = And(IsInside(row, rows, tiling.rows),
                            IsInside(column, product.column.extent, tiling.columns()));
    loops.If(inside, [&] {
      Expr total = Load(shared, DType::kF32, result);
      for (int64_t warp = 1; warp < tiling.team_warps(); ++warp)
        total = total + Load(shared, DType::kF32, result + warp * results);
      StoreResults(loops, product.nest, product.column.variable, {column},
                   PointAt(product.rows, row), total);
    });
  });
}

}  // namespace

// Blocks with the same columns are neighbours, so all but one find their weights in the cache.
void LowerCodedProduct(ProgramBuilder& program, const CodedProduct& form, const GpuModel& gpu,
                       const CodedTiling& tiling) {
  const CodedPanels weights(program, form);
  LoopBuilder& loops = program.loops();
  const Expr row_tiles = CeilDiv(Product(ExtentsOf(form.product.rows)), tiling.rows);
  const Expr blocks = row_tiles * CeilDiv(form.product.column.extent, tiling.columns());
  loops.Launch({blocks, tiling.threads}, [&](const Expr& block, const Expr& thread) {
    WriteBlock(loops, form, gpu, tiling, weights,
               loops.Let("top", block % Max(row_tiles, 1) * tiling.rows),
               loops.Let("left", block / Max(row_tiles, 1) * tiling.columns()), thread);
  });
}

}  // namespace tunesmith
