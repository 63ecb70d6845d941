#include "compiler/tiles/strip_loops.h"

#include "compiler/tiles/blocking.h"
#include "compiler/tiles/vector_nest.h"
#include "runtime/kernel.h"

namespace tunesmith {
namespace {

class StripWriter {
 public:
  StripWriter(LoopBuilder& loops, const Strips& form, const StripTiling& tiling,
              const std::vector<Subprogram>& stages)
      : loops_(loops), form_(form), tiling_(tiling), stages_(stages) {
    for (int index = 0; index < form.workload.operands.size(); ++index) buffers_.push_back({index});
    for (size_t stage = 0; stage + 1 < stages.size(); ++stage) {
      buffers_[OperandOf(stage)] = {
          loops.Scratch(TypeOf(stage), ElementsOf(stage) * tiling.threads)};
    }
  }

  void Write() const {
    const Expr units = Product(ExtentsOf(form_.items)) * tiling_.blocks;
    loops_.Parallel(tiling_.tasks, tiling_.threads, [&](const Expr& task, const Expr& worker) {
      const IndexRange share = ShareOf(loops_, "unit", task, tiling_.tasks, units);
      loops_.For("unit", share.begin, share.end, [&](const Expr& unit) {
        Subprogram::Site site{buffers_, PointAt(form_.items, unit / tiling_.blocks), worker};
        for (auto& [variable, index] : site.sizes) index = loops_.Let("item", index);
        WriteBlock(site,
                   ShareOf(loops_, "row", unit % tiling_.blocks, tiling_.blocks, form_.rows()));
      });
    });
  }

 private:
  void WriteBlock(Subprogram::Site site, const IndexRange& rows) const {
    for (const Subprogram& stage : stages_) stage.PrepareAt(site);
    const int64_t height = tiling_.height;
    loops_.For("strip", (rows.end - rows.begin + (height - 1)) / height, [&](const Expr& strip) {
      const Expr top = loops_.Let("top", rows.begin + strip * height);
      const Expr last = loops_.Let("last", Min(top + height, rows.end) - 1);
      for (size_t stage = 0; stage < stages_.size(); ++stage) {
        const Strips::Member& member = form_.members[stage];
        const Expr origin = top * member.scale + member.shift;
        if (stage + 1 < stages_.size()) {
          const Expr start = site.worker * ElementsOf(stage);
          if (member.overlap() > 0) loops_.If(Less(0, strip), [&] { KeepOverlap(stage, start); });
          site.buffers[OperandOf(stage)].offset =
              loops_.Let("offset", start - origin * member.row_elements);
        }
        const Expr begin = origin + Min(strip, 1) * member.overlap();
        const Expr end = last * member.scale + member.shift + member.span;
        MakeRows(site, stage, Max(begin, 0), Min(end, member.row.extent));
      }
    });
  }

  void MakeRows(Subprogram::Site site, size_t stage, const Expr& begin, const Expr& end) const {
    const int64_t most = form_.members[stage].scale * tiling_.height;
    loops_.For("run", (end - begin + (most - 1)) / most, [&](const Expr& run) {
      const Expr first = loops_.Let("first", begin + run * most);
      site.sizes.emplace_back(tiling_.firsts[stage], first);
      site.sizes.emplace_back(tiling_.counts[stage], loops_.Let("count", Min(end - first, most)));
      stages_[stage].RunAt(site);
    });
  }

  // Moves the rows that the next strip needs too to the top.
  void KeepOverlap(size_t stage, const Expr& start) const {
    constexpr int kLanes = 16;
    const Strips::Member& member = form_.members[stage];
    const int buffer = buffers_[OperandOf(stage)].buffer;
    const int64_t row = AsInteger(member.row_elements).value();
    const int64_t distance = member.scale * tiling_.height * row;
    const auto lanes = static_cast<int>(std::min<int64_t>(kLanes, distance));
    ForVectors(loops_, member.overlap() * row, lanes, [&](const Piece& piece) {
      const auto at = [&](int64_t on) { return Ramp(start + piece.start + on, 1, piece.lanes); };
      loops_.Store(buffer, at(0), Load(buffer, TypeOf(stage), at(distance)));
    });
  }

  int OperandOf(size_t stage) const { return form_.workload.stages[stage].operand; }
  DType TypeOf(size_t stage) const { return form_.workload.stages[stage].value.dtype(); }

  // Of one thread's temporary.
  Expr ElementsOf(size_t stage) const {
    const Strips::Member& member = form_.members[stage];
    using runtime::kAlignment;
    return (member.RowsFor(tiling_.height) * member.row_elements + (kAlignment - 1)) / kAlignment *
           kAlignment;
  }

  LoopBuilder& loops_;
  const Strips& form_;
  const StripTiling& tiling_;
  const std::vector<Subprogram>& stages_;
  std::vector<Placement> buffers_;
};

}  // namespace

void LowerStrips(LoopBuilder& loops, const Strips& form, const StripTiling& tiling,
                 const std::vector<Subprogram>& stages) {
  StripWriter(loops, form, tiling, stages).Write();
}

}  // namespace tunesmith
