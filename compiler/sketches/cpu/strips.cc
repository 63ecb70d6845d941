// All the stages for a few rows at a time, so that temporaries stay in the cache of the core that
// wrote them, and are never whole. This is attention without a matrix of scores, a block of a
// mobile network, a normalisation in one pass over memory, and a convolution that pads as it goes.

#include "compiler/forms/strips.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "compiler/expr/size.h"
#include "compiler/forms/contraction.h"
#include "compiler/sketches/ensemble.h"
#include "compiler/tiles/arithmetic.h"
#include "compiler/tiles/costs.h"
#include "compiler/tiles/product_costs.h"
#include "compiler/tiles/strip_loops.h"
#include "support/arithmetic.h"

namespace tunesmith {
namespace {

constexpr int kVersion = 1;
constexpr int64_t kHeights[] = {1, 2, 3, 4, 6, 8, 12, 18, 24, 36, 48, 72, 96, 144};
constexpr size_t kMostHeights = 8;
constexpr size_t kMostStages = 12;

// The stages' sketches, fitted to strips of one height.
struct Fitting {
  Exprs firsts;
  Exprs counts;
  Ensemble stages;
};
using Fittings = std::map<int64_t, Fitting>;

Fitting FitToHeight(const Strips& form, const Target& target, int64_t height) {
  Exprs firsts;
  Exprs counts;
  for (const Strips::Member& member : form.members) {
    firsts.push_back(
        SizeVariable(fmt::format("first{}", firsts.size()), RangeOf(member.row.extent).max));
    counts.push_back(SizeVariable(fmt::format("count{}", counts.size()), member.scale * height));
  }
  const Workload strip = form.Restricted(firsts, counts);
  std::vector<Part> parts;
  for (size_t stage = 0; stage < strip.stages.size(); ++stage)
    parts.push_back(PartOf(strip, stage, stage + 1));
  const auto strips =
      static_cast<int64_t>(PointsIn(form.items)) * CeilDiv(form.typical_rows(), height);
  return {firsts, counts,
          Ensemble::ForOneThread(std::move(parts), target, CeilDiv(strips, target.threads))};
}

// The tallest whose temporaries are not far beyond the cache.
std::vector<int64_t> HeightsFor(const Strips& form, const Target& target) {
  std::vector<int64_t> heights;
  for (const int64_t height : kHeights) {
    if (height > 1 &&
        (heights.back() >= form.typical_rows() || form.BytesFor(height) > 2 * target.l2_bytes))
      break;
    heights.push_back(std::min(height, form.typical_rows()));
  }
  heights.erase(heights.begin(),
                heights.end() - std::min(std::ssize(heights), ssize_t{kMostHeights}));
  return heights;
}

std::vector<Sketch::Decision> Declare(const Fittings& fittings, const Target& target) {
  std::vector<Sketch::Decision> decisions = fittings.rbegin()->second.stages.Decisions();
  std::vector<int64_t> heights;
  for (const auto& [height, fitting] : fittings) heights.push_back(height);
  decisions.push_back({"height", heights});
  decisions.push_back({"tasks", target.threads > 1 ? ChoiceList{1, 2, 3, 4, 8} : ChoiceList{1}});
  return decisions;
}

class StripsSketch final : public Sketch {
 public:
  StripsSketch(Strips form, const Target& target, Fittings fittings)
      : Sketch("strips:" + fittings.begin()->second.stages.Name(),
               kVersion + fittings.begin()->second.stages.Version(), Declare(fittings, target)),
        form_(std::move(form)),
        target_(target),
        fittings_(std::move(fittings)),
        items_(static_cast<int64_t>(PointsIn(form_.items))) {
    for (const auto& [part, sketch] : fittings_.begin()->second.stages.members()) {
      if (const auto product = MatchContraction(part.workload))
        packing_cycles_ += PackingCycles(*product, target);
    }
  }

  void Legalize(ChoiceList& list) const override {
    StagesOf(list).Legalize(std::span(list).first(list.size() - 2));
  }

  // The stages' favourites hardly change with the height, so they are found for two of them.
  ChoiceList Favourite() const override {
    const std::vector<int64_t>& heights = decisions().rbegin()[1].values;
    const auto best_with = [&](int64_t fitted) {
      std::vector<ChoiceList> lists;
      const ChoiceList stages = fittings_.at(fitted).stages.Favourite();
      for (const int64_t height : heights) {
        for (const int64_t tasks : decisions().back().values) {
          ChoiceList& list = lists.emplace_back(stages);
          list.insert(list.end(), {height, tasks});
          Legalize(list);
        }
      }
      return std::ranges::min(lists, {}, [&](const ChoiceList& c) { return EstimateCycles(c); });
    };
    return best_with(Height(best_with(heights[heights.size() / 2])));
  }

  double EstimateCycles(const ChoiceList& list) const override {
    constexpr double kRunCycles = 60;
    const StripTiling tiling = TilingFor(list);
    const std::vector<double> runs = StagesOf(list).EstimateCycles(list);
    const auto rows = static_cast<double>(CeilDiv(form_.typical_rows(), tiling.blocks));
    const auto height = static_cast<double>(tiling.height);
    const double strips = std::ceil(rows / height);
    const auto footprint = static_cast<double>(form_.BytesFor(tiling.height));
    double block = packing_cycles_ + strips * HandoverCycles(target_, footprint, footprint);
    for (size_t index = 0; index < runs.size(); ++index) {
      const Strips::Member& member = form_.members[index];
      const auto overlap = static_cast<double>(member.overlap());
      // A short strip costs more than its share of a whole one.
      const double made =
          0.8 * rows + 0.2 * strips * height + overlap / static_cast<double>(member.scale);
      block += runs[index] * made / height + strips * kRunCycles +
               (strips - 1) * overlap * Real(Typical(member.row_elements)) / 4;
    }
    const int64_t units = CeilDiv(items_ * tiling.blocks, tiling.tasks) * tiling.tasks;
    return ParallelCycles(target_, block * static_cast<double>(units), tiling.tasks);
  }

  Program Lower(const ChoiceList& list) const override {
    ProgramBuilder program(form_.workload, ProgramBuilder::Temporaries::kNone);
    StripTiling tiling = TilingFor(list);
    tiling.firsts = fittings_.at(tiling.height).firsts;
    tiling.counts = fittings_.at(tiling.height).counts;
    LowerStrips(program.loops(), form_, tiling,
                StagesOf(list).Lower(program, list, target_.threads));
    return std::move(program).Finish();
  }

 private:
  // The stages' choices come first.
  static int64_t Height(const ChoiceList& list) { return list.rbegin()[1]; }
  static int64_t TasksPerThread(const ChoiceList& list) { return list.back(); }

  const Ensemble& StagesOf(const ChoiceList& list) const {
    return fittings_.at(Height(list)).stages;
  }

  StripTiling TilingFor(const ChoiceList& list) const {
    const int64_t wanted = TaskCount(target_, TasksPerThread(list));
    const int64_t blocks = std::min(CeilDiv(wanted, items_), form_.typical_rows());
    return {Height(list), blocks, std::min(wanted, items_ * blocks), target_.threads};
  }

  Strips form_;
  Target target_;
  Fittings fittings_;
  int64_t items_;
  double packing_cycles_ = 0;  // For each block of an item.
};

bool HasTemporaries(const Workload& workload, const Target& target) {
  if (workload.stages.size() > 1) return true;
  const std::optional<Arithmetic> product = ArithmeticFor(workload, target);
  return product && product->form.copy;
}

}  // namespace

Sketches ComposeStrips(const Workload& workload, const Target& target) {
  Sketches sketches;
  if (workload.stages.size() > kMostStages || !HasTemporaries(workload, target)) return sketches;
  std::optional<Strips> form = MatchStrips(workload);
  if (!form) return sketches;
  Fittings fittings;
  for (const int64_t height : HeightsFor(*form, target))
    fittings.emplace(height, FitToHeight(*form, target, height));
  // A stage's sketch may not fit at every height.
  const std::string name = fittings.rbegin()->second.stages.Name();
  std::erase_if(fittings, [&](const auto& entry) { return entry.second.stages.Name() != name; });
  sketches.push_back(std::make_unique<StripsSketch>(std::move(*form), target, std::move(fittings)));
  return sketches;
}

}  // namespace tunesmith
