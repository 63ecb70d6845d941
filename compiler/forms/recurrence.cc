#include "compiler/forms/recurrence.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "compiler/expr/size.h"

namespace tunesmith {
namespace {

// Whether a stage's first axis is the batch, and it touches no other sample's part of a temporary.
bool KeepsToItsSample(const Stage& stage, const Expr& batch, int first_temporary) {
  if (stage.spatial.empty() || !Same(stage.spatial[0].extent, batch)) return false;
  const auto is_own = [&](int operand, const Exprs& at) {
    return operand < first_temporary || IsInteger(batch, 1) ||
           Same(at[0], stage.spatial[0].variable);
  };
  return is_own(stage.operand, stage.at) &&
         std::ranges::all_of(ReadsOf(stage), [&](const Expr& read) {
           return is_own(SourceOf(read), IndicesOf(read));
         });
}

std::vector<std::vector<Stage>> StrandsOf(const Workload& workload) {
  // Each stage takes the least number among those that it shares a temporary with.
  const int first_temporary = ArgumentCount(workload);
  std::vector<size_t> strand_of(workload.stages.size());
  std::iota(strand_of.begin(), strand_of.end(), 0);
  std::map<int, size_t> first_users;
  for (size_t index = 0; index < workload.stages.size(); ++index) {
    std::vector<int> operands = {workload.stages[index].operand};
    std::ranges::transform(ReadsOf(workload.stages[index]), std::back_inserter(operands), SourceOf);
    for (const int operand : operands) {
      if (operand < first_temporary) continue;
      const size_t other = first_users.emplace(operand, index).first->second;
      const auto [kept, dropped] = std::minmax({strand_of[other], strand_of[index]});
      std::ranges::replace(strand_of, dropped, kept);
    }
  }
  std::vector<std::vector<Stage>> strands(workload.stages.size());
  for (size_t index = 0; index < workload.stages.size(); ++index)
    strands[strand_of[index]].push_back(workload.stages[index]);
  std::erase_if(strands, std::ranges::empty);
  return strands;
}

}  // namespace

std::optional<Recurrence> MatchRecurrence(const Workload& workload) {
  if (workload.steps.empty() || workload.stages[0].spatial.empty()) return std::nullopt;
  const Expr batch = workload.stages[0].spatial[0].extent;
  const int first_temporary = ArgumentCount(workload);
  Recurrence form{{Variable("sample"), batch}, workload};
  for (size_t index = first_temporary; index < workload.operands.size(); ++index) {
    Operand& temporary = form.workload.operands[index];
    if (temporary.shape.empty() || !Same(temporary.shape[0], batch)) return std::nullopt;
    temporary.shape[0] = 1;
    if (!AsDims(temporary.shape)) return std::nullopt;
    temporary.strides = RowMajorStrides(temporary.shape);
    temporary.strides[0] = 0;
  }
  for (Stage& stage : form.workload.stages) {
    if (!KeepsToItsSample(stage, batch, first_temporary)) return std::nullopt;
    const Bindings sample = {{stage.spatial[0].variable, form.sample.variable}};
    stage = Substituted(std::move(stage), sample);
    stage.spatial[0].extent = 1;
    if (!AsDims(ExtentsOf(stage.spatial + stage.reduced))) return std::nullopt;
  }
  form.strands = StrandsOf(form.workload);
  return form;
}

}  // namespace tunesmith
