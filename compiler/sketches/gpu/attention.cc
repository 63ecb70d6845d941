// Attention in one launch: two products around a running softmax, in register tiles or on tensor
// cores. Where a token's few rows would leave the GPU idle, warps and blocks share the keys.

#include <algorithm>
#include <bit>
#include <cmath>

#include "compiler/sketches/decisions.h"
#include "compiler/tiles/costs.h"
#include "compiler/tiles/gpu/attention/block.h"
#include "compiler/tiles/gpu/costs.h"
#include "compiler/tiles/gpu/threads.h"
#include "support/arithmetic.h"

namespace tunesmith {
namespace {

constexpr int64_t kMostParts = 32;
constexpr int64_t kTensorLanes = 4;

// A head's totals have to fit a warp's registers. So a wider head counts as several, each of which
// finds the same scores.
Attention WithNarrowHeads(Attention form) {
  constexpr int64_t kMostColumns = 128;
  const Expr& column = form.column.variable;
  while (AsInteger(form.column.extent) > kMostColumns && IsInteger(form.column.extent % 2, 0)) {
    form.column.extent = form.column.extent / 2;
    form.items.push_back({Variable("half"), 2});
    const Bindings point = {{column, form.items.back().variable * form.column.extent + column}};
    form.values = Substitute(form.values, point);
    form.result = Substituted(std::move(form.result), point);
  }
  return form;
}

class GpuAttentionSketch {
 public:
  static constexpr std::string_view kName = "gpu_attention";
  static constexpr int kVersion = 1;

  using Choices = AttentionTiling;

  GpuAttentionSketch(Attention form, const GpuModel& gpu)
      : form_(std::move(form)),
        gpu_(gpu),
        items_(PointsIn(form_.items)),
        rows_(PointsIn({form_.row})),
        keys_(PointsIn({form_.key})),
        logit_(InstructionsFor(form_.logit, form_.key, 1)),
        epilogue_(InstructionsFor(form_.result.value, form_.column, 4)),
        mask_loads_(std::ranges::count_if(FindAll(form_.logit, Op::kLoad), [&](const Expr& load) {
          return DependsOn(load, form_.key.variable) && DependsOn(load, form_.row.variable);
        })) {
    const Axes axes = form_.items + Axes{form_.row, form_.key, form_.depth, form_.column};
    for (const Expr& e : {form_.queries, form_.keys, form_.values, form_.logit})
      bytes_ += BytesReached(e, axes);
    bytes_ += items_ * rows_ * PointsIn({form_.column}) * SizeOf(form_.result.value.dtype());
  }

  // None, if a head is too large for the chip.
  std::optional<Choices> Smallest() const {
    for (const int64_t lanes : {8, 16, 32}) {
      if (const Choices t{0, 1, 1, lanes, 1, 1, 1}; Fits(t)) return t;
    }
    return std::nullopt;
  }

  Decisions<Choices> Declare() const {
    const bool has_tensor_cores = TensorCoresFor(form_, gpu_).has_value();
    return {{"tensor_cores", &Choices::tensor_cores,
             has_tensor_cores ? std::vector<int64_t>{0, 1} : std::vector<int64_t>{0}},
            {"thread_rows", &Choices::thread_rows, {1, 2, 3, 4, 8}},
            {"thread_keys", &Choices::thread_keys, PowersOfTwo(1, 16)},
            {"lanes", &Choices::lanes, PowersOfTwo(kTensorLanes, kWarpSize)},
            {"row_warps", &Choices::row_warps, PowersOfTwo(1, 8)},
            {"key_warps", &Choices::key_warps, PowersOfTwo(1, 8)},
            {"parts", &Choices::parts, PowersOfTwo(1, kMostParts)}};
  }

  void Legalize(Choices& t) const {
    if (t.tensor_cores != 0) {
      t.lanes = kTensorLanes;
      t.thread_rows = t.thread_rows < 4 ? 2 : 4;
      t.thread_keys = std::max<int64_t>(t.thread_keys, 4);
    }
    while (Shrink(t)) {
    }
    if (!Fits(t)) t = *Smallest();
    // A thread's sums have a term for each tile, and open keys may be far more than any sample's.
    const int64_t least_keys = std::min(kWarpSize, RangeOf(form_.key.extent).max / kLongGpuSum);
    for (Choices wider = t; t.keys() < least_keys; t = wider) {
      wider.thread_keys *= 2;
      if (!Fits(wider)) break;
    }
    t.parts = PartsNear(t);
  }

  double EstimateCycles(const Choices& t) const {
    constexpr double kBarrierCycles = 40;
    constexpr double kCachedLatency = kMemoryLatency / 2;
    const AttentionLayout layout(form_, gpu_, t);
    const double key_tiles = std::max(1.0, std::ceil(keys_ / Real(t.keys())));
    const double parts = Real(Typical(AttentionGrid(form_, gpu_, t).parts));
    const double turns = std::ceil(key_tiles / parts) * (IsInteger(form_.reweighs, 1) ? 2 : 1);
    const double blocks = std::max(1.0, Tiles(t)) * parts;
    const double fetched = Real(layout.keys.bytes() + layout.values.bytes());
    const double threads = Real(t.threads());

    const double own_columns = Real(layout.values.width / t.lanes);
    const double softmax = Real(t.thread_rows) * (Real(t.thread_keys) * (logit_ + 14) +
                                                  own_columns + 20 + 4 * std::log2(t.lanes));
    const double turn = ProductCycles(t, layout) + softmax + 6 * fetched / 16 / threads;
    const double results =
        std::ceil(std::min(rows_, Real(t.rows())) * Real(layout.values.width) / 4 / threads);
    const double merges = Real(t.key_warps) + (parts > 1 ? std::min(parts, key_tiles) : 0);
    const double meeting =
        parts > 1 ? kCachedLatency * (4 + results * std::ceil(std::min(parts, key_tiles) / 4)) : 0;
    return LaunchCycles(
        gpu_,
        {.blocks = blocks,
         .threads = t.threads(),
         .registers = Registers(t, layout),
         .shared_bytes = layout.shared_bytes(),
         .issue = 150 + 6 * Real(layout.queries.bytes()) / 16 / threads + turns * turn +
                  Real(t.thread_rows) * own_columns / 2 + results * (30 + 35 * merges + epilogue_),
         .waiting = kMemoryLatency + meeting +
                    turns * (2 * kBarrierCycles + Team::ReduceCycles(t.lanes, 1)) +
                    (turns - 1) * 2 * std::max(0.0, kMemoryLatency - turn),
         .memory_bytes = bytes_,
         .cached_bytes = blocks * (turns * fetched + Real(layout.queries.bytes()))});
  }

  Program Lower(const Choices& tiling) const {
    ProgramBuilder program(form_.workload);
    LowerAttention(program.loops(), form_, gpu_, tiling);
    return std::move(program).Finish();
  }

 private:
  // Makes one step towards a tile that fits the work and the hardware. False if there is none left.
  bool Shrink(Choices& t) const {
    const bool tensor = t.tensor_cores != 0;
    const auto fewer_own_rows = [&] { return Halve(t.thread_rows, tensor ? 2 : 1); };
    const auto fewer_own_keys = [&] { return Halve(t.thread_keys, tensor ? 4 : 1); };
    const auto fewer_rows = [&] { return Halve(t.row_warps, 1) || fewer_own_rows(); };
    const auto fewer_keys = [&] { return fewer_own_keys() || Halve(t.key_warps, 1); };
    if (Real(t.rows()) >= 2 * rows_ && fewer_rows()) return true;
    if (t.keys() / 2 >= RangeOf(form_.key.extent).max && fewer_keys()) return true;
    if (t.threads() > kMaxBlockSize) return Halve(t.key_warps, 1);
    const AttentionLayout layout(form_, gpu_, t);
    if (Registers(t, layout) > kMaxRegisters)
      return (t.thread_keys > 4 && fewer_own_keys()) || fewer_own_rows() || fewer_own_keys();
    return layout.shared_bytes() > gpu_.shared_bytes &&
           ((t.keys() >= t.rows() && fewer_keys()) || fewer_rows() || fewer_keys());
  }

  bool Fits(const Choices& t) const {
    const AttentionLayout layout(form_, gpu_, t);
    return Registers(t, layout) <= kMaxRegisters && layout.shared_bytes() <= gpu_.shared_bytes;
  }

  // A decoder's keys grow far beyond any sample, and the kernel shares them only once they have.
  int64_t PartsNear(const Choices& t) const {
    if (IsInteger(form_.reweighs, 1)) return 1;
    const double idle = gpu_.multiprocessors / std::max(1.0, Tiles(t));
    if (idle < 0.5) return 1;
    int64_t parts = t.parts;
    if (const std::optional<int64_t> keys = AsInteger(form_.key.extent)) {
      while (parts > 1 && parts > CeilDiv(*keys, t.keys())) parts /= 2;
    } else if (rows_ <= Real(t.rows())) {
      while (parts < kMostParts / 2 && Real(2 * parts) <= idle) parts *= 2;
    }
    return parts;
  }

  double Tiles(const Choices& t) const { return items_ * std::ceil(rows_ / Real(t.rows())); }

  // The running totals, and the most that either product holds. With so many, the kernel should not
  // spill. The tensor cores' steps are straight code, of which the assembler overlaps more.
  int64_t Registers(const Choices& t, const AttentionLayout& layout) const {
    const int64_t rows = t.thread_rows;
    const int64_t scores = rows * t.thread_keys;
    int64_t scoring = scores * (1 + mask_loads_) + 4 * (rows + t.thread_keys);
    int64_t weighing = (rows + 1) * layout.pieces_at_once * layout.vector + 4 * rows;
    if (const std::optional<AttentionCores>& cores = layout.cores) {
      scoring += cores->scoring.products() > 1 ? scores : 0;
      weighing = (weighing + scores) * (cores->weighing.products() > 1 ? 2 : 1);
    }
    const int64_t running = rows * (layout.values.width / t.lanes + 4);
    const int64_t addresses = (layout.cores ? 84 : 60) + 2 * rows * mask_loads_;
    return addresses + (running + std::max(scoring, weighing)) * SizeOf(form_.score.dtype()) / 4;
  }

  // Of a warp, for one tile of keys. Four schedulers share the one path to shared memory.
  double ProductCycles(const Choices& t, const AttentionLayout& layout) const {
    const double depth = Real(layout.keys.width);
    const double width = Real(layout.values.width);
    const double rows = Real(t.warp_rows());
    const double keys = Real(t.warp_keys());
    if (const std::optional<AttentionCores>& cores = layout.cores) {
      const auto cycles = [&](const TensorCore& core, double along, double across, double times) {
        const double steps = along / Real(core.depth());
        const double instructions =
            times * steps * rows / TensorCore::kRows * across / TensorCore::kColumns;
        const double words = steps * (rows + across) / 4;
        const double splitting = core.products() > 1 ? 4 * words + 7 * instructions : 0;
        return std::max({instructions * core.Cycles(gpu_), 4 * words, words + splitting});
      };
      return cycles(cores->scoring, depth, keys, 1) +
             cycles(cores->weighing, keys, width, cores->splits_weights ? 2 : 1);
    }
    // A load of 16 bytes holds it for two cycles, or longer if it is for more than 16 places.
    const double spread = std::max(1.0, Real(t.lanes) / 16);
    const double passes = std::ceil(width / Real(t.lanes * layout.vector * layout.pieces_at_once));
    const double reads =
        (depth + passes * keys) / 4 * Real(t.thread_rows) +
        depth / 4 * Real(t.thread_keys) * spread +
        keys * width / Real(t.lanes * layout.vector) * std::max(0.5, spread * layout.vector / 4);
    const double products = rows * keys * (depth + width) / kWarpSize;
    return std::max(products * 128 / gpu_.lanes + reads, 8 * reads);
  }

  Attention form_;
  GpuModel gpu_;
  double items_;  // These three are typical.
  double rows_;
  double keys_;
  double logit_;  // Instructions.
  double epilogue_;
  int64_t mask_loads_;  // Those that each score has to itself.
  double bytes_ = 0;
};

}  // namespace

std::unique_ptr<Sketch> FitGpuAttention(const Workload& workload, const Target& target) {
  std::optional<Attention> form = MatchAttention(workload);
  if (!form) return nullptr;
  GpuAttentionSketch sketch(WithNarrowHeads(std::move(*form)), *target.gpu);
  return sketch.Smallest() ? MakeSketch(std::move(sketch)) : nullptr;
}

}  // namespace tunesmith
