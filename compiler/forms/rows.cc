#include "compiler/forms/rows.h"

#include <algorithm>
#include <map>

namespace tunesmith {
namespace {

// Restates each stage over the axes of the last, with the temporaries that it reads written out.
class RowMatcher {
 public:
  RowMatcher(const Workload& workload, const Stage& reduction)
      : workload_(workload), last_(workload.stages.back()) {
    for (size_t axis = 0; axis < last_.spatial.size(); ++axis) {
      const Axis& full = last_.spatial[axis];
      const bool kept = Same(reduction.spatial[axis].extent, full.extent);
      row_point_.push_back(kept ? full.variable : 0);
      row_shape_.push_back(kept ? full.extent : 1);
      if (!kept) within_.push_back(full);
    }
  }

  std::optional<RowProgram> Match() && {
    for (const Stage& stage : workload_.stages) {
      if (&stage != &last_ && (stage.operand == 0 || !Add(stage))) return std::nullopt;
    }
    program_.result = Flattened(Inlined(last_.value));
    for (const Axis& axis : program_.result.spatial)
      (IsWithin(axis) ? program_.within : program_.rows).push_back(axis);
    if (!sound_ || program_.within.empty() || !IsWithin(program_.result.spatial.back()))
      return std::nullopt;
    return std::move(program_);
  }

 private:
  bool Add(const Stage& stage) {
    if (!Same(stage.at, VariablesOf(stage.spatial))) return false;
    if (stage.reducer == Reducer::kNone) return maps_.emplace(stage.operand, &stage).second;
    Axes reduced = stage.reduced;
    Bindings point = Bind(VariablesOf(reduced), Exprs(reduced.size(), 0));
    std::erase_if(reduced, [](const Axis& axis) { return IsInteger(axis.extent, 1); });
    if (!Same(ExtentsOf(stage.spatial), row_shape_) ||
        !Same(ExtentsOf(reduced), ExtentsOf(within_)))
      return false;
    point = std::move(point) + Bind(stage.at, row_point_) +
            Bind(VariablesOf(reduced), VariablesOf(within_));
    const auto restated = [&](const Expr& e) {
      return Flattened(Inlined(Substitute(e, point))).value;
    };
    const Expr variable = Variable("statistic", stage.value.type());
    program_.statistics.push_back(
        {stage.reducer, restated(stage.term), stage.total, restated(stage.value), variable});
    return statistics_.emplace(stage.operand, variable).second;
  }

  Expr Inlined(const Expr& e) {
    return Rewrite(e, [&](const Expr& node) {
      if (node.op() != Op::kRead || SourceOf(node) < ArgumentCount(workload_)) return node;
      sound_ &= !node->padded;
      if (const auto map = maps_.find(SourceOf(node)); map != maps_.end())
        return Inlined(Substitute(map->second->value, Bind(map->second->at, IndicesOf(node))));
      // It has to be this row's own.
      for (size_t axis = 0; axis < row_point_.size(); ++axis)
        sound_ &= IsInteger(row_shape_[axis], 1) || Same(node.arg(axis), row_point_[axis]);
      return statistics_.at(SourceOf(node));
    });
  }

  Nest Flattened(const Expr& value) const {
    Stage stage = last_;
    stage.value = value;
    return Flatten(workload_, stage);
  }

  bool IsWithin(const Axis& axis) const {
    return std::ranges::any_of(
        within_, [&](const Axis& other) { return Same(other.variable, axis.variable); });
  }

  const Workload& workload_;
  const Stage& last_;
  Exprs row_point_;
  Shape row_shape_;
  Axes within_;
  std::map<int, const Stage*> maps_;  // By operand.
  std::map<int, Expr> statistics_;
  RowProgram program_;
  bool sound_ = true;
};

}  // namespace

std::optional<RowProgram> MatchRows(const Workload& workload) {
  const Stage& last = workload.stages.back();
  const auto reduction = std::ranges::find_if(
      workload.stages, [](const Stage& stage) { return stage.reducer != Reducer::kNone; });
  if (!workload.steps.empty() || reduction == workload.stages.end() ||
      last.reducer != Reducer::kNone || reduction->spatial.size() != last.spatial.size())
    return std::nullopt;
  return RowMatcher(workload, *reduction).Match();
}

}  // namespace tunesmith
