#include "compiler/forms/parts.h"

#include <algorithm>
#include <span>

#include "compiler/expr/size.h"
#include "compiler/forms/constants.h"

namespace tunesmith {
namespace {

using Role = Operand::Role;

bool Uses(const Stage& stage, int operand) {
  return stage.operand == operand || std::ranges::count(ReadsOf(stage), operand, SourceOf) > 0;
}

// Whether an operand is a temporary that only the stages from `first` up to `end` use.
bool IsPrivate(const Workload& whole, int operand, size_t first, size_t end) {
  for (size_t index = 0; index < whole.stages.size(); ++index) {
    if ((index < first || index >= end) && Uses(whole.stages[index], operand)) return false;
  }
  return whole.operands[operand].role == Role::kTemporary;
}

bool HaveOneResult(const Workload& whole, size_t first, size_t end) {
  return std::ranges::all_of(std::span(whole.stages).subspan(first, end - first),
                             [&](const Stage& stage) {
                               return stage.operand == whole.stages[end - 1].operand ||
                                      IsPrivate(whole, stage.operand, first, end);
                             });
}

}  // namespace

Part PartOf(const Workload& whole, size_t first, size_t end) {
  Part part{whole, {whole.stages[end - 1].operand}};
  Workload& workload = part.workload;
  for (const Axis& step : whole.steps) workload.sizes.push_back(step.variable);
  workload.steps.clear();
  workload.stages = {whole.stages.begin() + static_cast<ptrdiff_t>(first),
                     whole.stages.begin() + static_cast<ptrdiff_t>(end)};

  std::vector<int> temporaries;
  for (int operand = 0; operand < whole.operands.size(); ++operand) {
    const auto uses = [&](const Stage& stage) { return Uses(stage, operand); };
    if (operand == part.operands[0] || std::ranges::none_of(workload.stages, uses)) continue;
    (IsPrivate(whole, operand, first, end) ? temporaries : part.operands).push_back(operand);
  }

  std::vector<int> numbers(whole.operands.size());
  workload.operands.clear();
  const auto add = [&](int operand, Role role) {
    numbers[operand] = static_cast<int>(workload.operands.size());
    workload.operands.emplace_back(whole.operands[operand]).role = role;
  };
  add(part.operands[0], Role::kOutput);
  for (const int operand : std::span(part.operands).subspan(1))
    add(operand, PacksAtCompileTime(whole, operand) ? Role::kConstant : Role::kInput);
  for (const int operand : temporaries) add(operand, Role::kTemporary);
  for (Stage& stage : workload.stages) stage = Renumbered(std::move(stage), numbers);
  return part;
}

std::vector<Part> PartsOf(const Workload& whole) {
  const auto stands_alone = [&](size_t index) {
    return IsProduct(whole.stages[index]) || Slides(whole.stages[index]);
  };
  std::vector<Part> parts;
  for (size_t first = 0, end = 0; first < whole.stages.size(); first = end) {
    end = first + 1;
    while (!stands_alone(first) && end < whole.stages.size() && !stands_alone(end)) ++end;
    while (!HaveOneResult(whole, first, end)) --end;
    parts.push_back(PartOf(whole, first, end));
  }
  return parts;
}

bool IsProduct(const Stage& stage) {
  if (stage.reducer != Reducer::kSum || stage.term.op() != Op::kMul) return false;
  const Expr& a = Unwidened(stage.term.arg(0));
  const Expr& b = Unwidened(stage.term.arg(1));
  return a.op() == Op::kRead && b.op() == Op::kRead && !Same(a, b) &&
         PointsIn(stage.spatial + stage.reduced) > 0;
}

bool Slides(const Stage& stage) {
  if (stage.reducer == Reducer::kNone) return false;
  for (const Expr& read : FindAll(stage.term, Op::kRead)) {
    for (const Expr& index : IndicesOf(read)) {
      if (DependsOnAny(index, stage.spatial) && DependsOnAny(index, stage.reduced)) return true;
    }
  }
  return false;
}

}  // namespace tunesmith
