// A dense layer whose weights are codes of 2, 4 or 8 bits with a scale for each block. For a
// token's few rows it is bound by reading those once. A prompt's many go to the tensor cores.

#include <algorithm>
#include <cmath>

#include "compiler/sketches/decisions.h"
#include "compiler/tiles/costs.h"
#include "compiler/tiles/gpu/coded/block.h"
#include "compiler/tiles/gpu/costs.h"
#include "support/arithmetic.h"

namespace tunesmith {
namespace {

constexpr int64_t kPanel = CodedPanels::kWidth;
constexpr int64_t kMostOwnRows = 8;
constexpr int64_t kTensorRows = TensorCore::kRows;

class GpuCodedSketch {
 public:
  static constexpr std::string_view kName = "gpu_coded";
  static constexpr int kVersion = 1;

  using Choices = CodedTiling;

  GpuCodedSketch(CodedProduct form, const GpuModel& gpu)
      : form_(std::move(form)),
        gpu_(gpu),
        core_(TensorCoreFor(form_, gpu)),
        rows_(PointsIn(form_.product.rows)),
        columns_(*AsInteger(form_.product.column.extent)),
        depth_(*AsInteger(form_.product.nest.reduced[0].extent)),
        has_bytes_(form_.row_scale.defined()),
        epilogue_(InstructionsFor(form_.product.nest.value, form_.product.column, 1)) {}

  Decisions<Choices> Declare() const {
    return {{"tensor_cores", &Choices::tensor_cores,
             core_ ? std::vector<int64_t>{0, 1} : std::vector<int64_t>{0}},
            {"threads", &Choices::threads, PowersOfTwo(kWarpSize, kMaxBlockSize)},
            {"team", &Choices::team, PowersOfTwo(1, kMaxBlockSize / kPanel)},
            {"rows", &Choices::rows, PowersOfTwo(1, 4 * kTensorRows)},
            {"panels", &Choices::panels, {1, 2, 4}},
            {"unroll", &Choices::unroll, {1, 2, 4}}};
  }

  void Legalize(Choices& t) const {
    const bool tensor = t.tensor_cores != 0;
    const int64_t least_rows = tensor ? kTensorRows : 1;
    const int64_t least_team = tensor ? kWarpSize / kPanel : 1;
    t.rows = tensor ? std::max(t.rows, least_rows) : std::min(t.rows, kMostOwnRows);
    while (t.rows > least_rows && Real(t.rows) >= 2 * rows_) t.rows /= 2;
    t.team = std::clamp(t.team, least_team, t.threads / kPanel);
    while (t.team > least_team && Sharers(t) >= 2 * Steps(t)) t.team /= 2;
    while (t.panels > 1 &&
           (t.panels > CodedPanels::Count(form_) || SharedBytes(t) > gpu_.shared_bytes / 2))
      t.panels /= 2;
    while (t.unroll > 1 && (t.unroll * Sharers(t) > Steps(t) || Registers(t) > kMaxRegisters))
      t.unroll /= 2;
  }

  double EstimateCycles(const Choices& t) const {
    const double row_tiles = std::max(1.0, std::ceil(rows_ / Real(t.rows)));
    const double blocks = row_tiles * Real(CeilDiv(columns_, t.columns()));
    const int64_t rounds = Steps(t) / Sharers(t);
    const int64_t rest = Steps(t) % Sharers(t) != 0 ? 1 : 0;
    const double results = Real(CeilDiv(t.rows * t.columns(), t.threads));
    const double joining = t.tensor_cores != 0 ? 0 : std::log2(t.team / t.team_warps());
    const Expr& zero = form_.zeros.load;
    const double per_block =
        SizeOf(form_.scales.load.dtype()) + (zero.op() == Op::kLoad ? SizeOf(zero.dtype()) : 0);
    const double weights =
        Real(columns_ * depth_) * (form_.bits / 8.0 + per_block / Real(form_.block_size));
    const double row_bytes = Real(depth_ * SizeOf(form_.product.a.dtype()));
    return LaunchCycles(
        gpu_,
        {.blocks = blocks,
         .threads = t.threads,
         .registers = Registers(t),
         .shared_bytes = SharedBytes(t),
         .issue = 40 + Real(rounds + rest) * StepCycles(t) +
                  Real(OwnTotals(t)) * (1 + 2 * joining) +
                  results * (10 + epilogue_ + 2 * Real(t.team_warps())),
         .waiting = Team::ReduceCycles(t.team, kPanel) +
                    kMemoryLatency * Real(rounds / t.unroll + rounds % t.unroll + rest),
         .memory_bytes = weights + rows_ * (row_bytes + 4 * Real(columns_)),
         .cached_bytes = row_tiles * weights + blocks * std::min(rows_, Real(t.rows)) * row_bytes});
  }

  Program Lower(const Choices& tiling) const {
    ProgramBuilder program(form_.product.workload);
    LowerCodedProduct(program, form_, gpu_, tiling);
    return std::move(program).Finish();
  }

 private:
  // The depth has so many steps, which so many threads or warps take in turns.
  int64_t Steps(const Choices& t) const {
    return t.tensor_cores != 0 ? depth_ / kCodedTensorStep : CodedPanels::Chunks(form_);
  }
  static int64_t Sharers(const Choices& t) { return t.tensor_cores != 0 ? t.team_warps() : t.team; }

  static int64_t OwnTotals(const Choices& t) {
    return t.rows * t.panels / (t.tensor_cores != 0 ? 4 : 1);
  }
  static int64_t SharedBytes(const Choices& t) { return 4 * t.team_warps() * t.rows * t.columns(); }

  // With the loads of all the unrolled steps under way.
  int64_t Registers(const Choices& t) const {
    const int64_t row_words = 2 * SizeOf(form_.product.a.dtype()) + 1;
    const int64_t loaded =
        t.tensor_cores != 0 ? t.rows / 8 * row_words + 6 * t.panels : 9 * t.rows + 14 * t.panels;
    return 24 + OwnTotals(t) + t.rows / (t.tensor_cores != 0 ? 4 : 1) + t.unroll * loaded;
  }

  // Integer arithmetic runs at half the rate, and four schedulers share the one path to the cache.
  double StepCycles(const Choices& t) const {
    const double rows = Real(t.rows);
    const double panels = Real(t.panels);
    const double element = SizeOf(form_.product.a.dtype());
    if (t.tensor_cores != 0) {
      const double instructions = rows / kTensorRows * panels * element;
      const double splitting = core_->products() > 1 ? 2 * rows + 8 * instructions : 0;
      const double others = rows * panels * (has_bytes_ ? 1 : 0.25) +
                            panels * (has_bytes_ ? 14 : 36) + rows * 0.6 + splitting;
      return std::max({instructions * core_->Cycles(gpu_), instructions + others,
                       4 * (rows * std::max(1.0, element / 2) + 3 * panels)});
    }
    const double codes = 8.0 * kWidestAccess / form_.bits;
    const double loads =
        rows * (codes * element / kWidestAccess + (has_bytes_ ? 1 : 0)) + 3 * panels;
    const double arithmetic = has_bytes_
                                  ? (panels + 1) * rows * (codes / 2 + 8) + panels * codes * 0.75
                                  : panels * codes * (rows * 128 / gpu_.lanes + 2.2);
    return std::max(arithmetic + 2 * loads, 8 * loads);
  }

  CodedProduct form_;
  GpuModel gpu_;
  std::optional<TensorCore> core_;
  double rows_;  // Typical.
  int64_t columns_;
  int64_t depth_;
  bool has_bytes_;
  double epilogue_;  // Instructions.
};

}  // namespace

std::unique_ptr<Sketch> FitGpuCoded(const Workload& workload, const Target& target) {
  std::optional<CodedProduct> form = MatchCodedProduct(workload);
  if (!form || !AsInteger(form->product.column.extent)) return nullptr;
  return MakeSketch(GpuCodedSketch(std::move(*form), *target.gpu));
}

}  // namespace tunesmith
