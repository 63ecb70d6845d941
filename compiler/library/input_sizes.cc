#include "compiler/library/input_sizes.h"

#include <algorithm>

#include "support/abridge.h"
#include "support/text.h"

namespace tunesmith {

static_assert(runtime::kMaxInputElements == kMaxElements);

InputSizes::InputSizes(const Model& model, PlanWriter& writer, MemoryPlan& memory) {
  for (const Cache& cache : model.caches)
    inputs_[cache.length.get()] = {Quoted(cache.members[0].name)};
  std::vector<PlanWriter::NewStep> checks;
  for (const auto& [name, value] : model.graph.inputs) {
    Shape given = value->shape;
    int64_t open_axes = 0;
    for (size_t axis = 0; axis < given.size(); ++axis) {
      const Expr& dim = value->shape[axis];
      if (AsInteger(dim)) continue;
      open_axes |= int64_t{1} << axis;
      if (dim.op() == Op::kVariable &&
          inputs_.try_emplace(dim.get(), std::set{Quoted(name)}).second)
        continue;
      given[axis] = Variable(fmt::format("given{}", checks.size()));
      const std::string& called = FindOpenSize(dim, model.open)->name;
      const bool is_kept = std::ranges::any_of(
          model.caches, [&](const Cache& cache) { return DependsOn(dim, cache.length); });
      checks.push_back(
          {.kind = runtime::Step::Kind::kRequire,
           .sizes = {Equal(given[axis], dim), given[axis], dim},
           .message = fmt::format("input {1} has size {0} on axis {2}, where {3} is {0} {4}",
                                  runtime::kNumberMark, Quoted(name), axis,
                                  called.empty() ? "the batch" : "dimension " + Quoted(called),
                                  is_kept ? "with the session's cache" : "elsewhere")});
    }
    memory.Place(value, writer.AddBuffer({runtime::Buffer::Kind::kInput}));
    ports_.push_back(writer.MakePort(name, value->dtype, given, memory.AddressOf(value)));
    ports_.back().open_axes = open_axes;
  }
  for (const PlanWriter::NewStep& check : checks) writer.AddStep(check);
}

std::string InputSizes::Blame(const Expr& condition) const {
  const std::set<std::string> names = Behind(condition);
  if (names.empty()) return "";
  return ", given the size of input " + JoinSome({names.begin(), names.end()}, " and ");
}

std::set<std::string> InputSizes::Behind(const Expr& size) const {
  std::set<std::string> names;
  for (const Expr& variable : FindAll(size, Op::kVariable)) {
    if (const auto found = inputs_.find(variable.get()); found != inputs_.end())
      names.insert(found->second.begin(), found->second.end());
  }
  return names;
}

}  // namespace tunesmith
