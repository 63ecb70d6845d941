#include "compiler/checked_model.h"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <unordered_map>
#include <unordered_set>

#include "compiler/backend.h"
#include "compiler/forms/parts.h"
#include "compiler/graph/definition.h"
#include "compiler/graph/extract.h"
#include "support/accuracy.h"

namespace tunesmith {
namespace {

// Two sound ways to sum differ by less than this in their errors.
constexpr double kWitnessLead = 8;

Workload WithWideSums(Workload workload) {
  workload.samples.clear();
  for (Stage& stage : workload.stages) {
    if (!RoundsSums(stage)) continue;
    const Expr term = stage.term;
    const Expr total = Variable("total", {DType::kF64});
    stage.term = term.op() == Op::kMul
                     ? Cast(DType::kF64, term.arg(0)) * Cast(DType::kF64, term.arg(1))
                     : Cast(DType::kF64, term);
    stage.value = Substitute(stage.value, {{stage.total, Cast(term.dtype(), total)}});
    stage.total = total;
  }
  return workload;
}

// A witness whose roundings happened to cancel would hide that the model magnifies them.
Workload WithNudgedSums(Workload workload, size_t task) {
  const double digits = (task % 2 == 0 ? 1 : -1) * static_cast<double>(3 + task % 3);
  for (Stage& stage : workload.stages) {
    if (!RoundsSums(stage)) continue;
    const double digit = stage.total.dtype() == DType::kF64 ? DBL_EPSILON : FLT_EPSILON;
    stage.value = Substitute(stage.value, {{stage.total, stage.total * (1 + digits * digit)}});
  }
  return workload;
}

Schedule PlainSchedule(const Workload& workload, const Target& target) {
  return ScheduleSpace(workload, target).Adapt(BackendOf(target).plain_schedule()).value();
}

int CountIn(const Node& node, bool (*matches)(const Expr&)) {
  int count = 0;
  for (const Stage& stage : node.stages()) {
    for (const Expr& e : {stage.term, stage.value}) {
      if (e.defined()) Visit(e, [&](const Expr& part) { count += matches(part) ? 1 : 0; });
    }
  }
  return count;
}

// Whether a last digit of what it reads can change its result by a whole step. Fusion puts nothing
// of the kind behind a sum: what compares there, as a leaky ReLU does, is continuous.
bool IsAbrupt(const Node& node) {
  const auto steps = [](const Expr& e) {
    return IsElementwise(e.op()) && IsFloat(e.arg(0).dtype()) &&
           (!IsFloat(e.dtype()) || e.op() == Op::kFloor || e.op() == Op::kRound) &&
           !FindAll(e, Op::kRead).empty();
  };
  return CountIn(node, steps) > 0 &&
         (!IsFloat(node.output()->dtype) || std::ranges::none_of(node.stages(), RoundsSums));
}

// Then no schedule may differ from the definition, whatever follows the sums.
bool HasExactSums(const Node& node) {
  return std::ranges::none_of(node.stages(), RoundsSums) &&
         std::ranges::any_of(node.stages(), IsProduct);
}

int RoundingsToHalf(const Node& node) {
  return CountIn(node, [](const Expr& e) { return e.op() == Op::kCast && IsHalf(e.dtype()); });
}

bool IsCoarse(DType dtype) { return !IsFloat(dtype) || IsHalf(dtype); }

// The elements that `value` shows of its owner, in `owner`.
ValueRef SamePartOf(const ValueRef& owner, const ValueRef& value) {
  if (!value->owner && owner != value) return owner;
  auto part = std::make_shared<Value>(*value);
  part->owner = owner;
  return part;
}

// How far `actual` is from `expected`, beyond one rounding to the type that they were stored in.
Expr Gap(DType stored, const Expr& actual, const Expr& expected) {
  if (!IsFloat(stored)) return Cast(DType::kF32, Not(Equal(actual, expected)));
  const double step = stored == DType::kF16 ? 0x1p-10 : stored == DType::kBF16 ? 0x1p-7 : 0;
  const Expr gap = Abs(actual - expected) - Abs(expected) * step;
  return Select(Or(Equal(actual, expected), And(IsNan(actual), IsNan(expected))),
                Cast(gap.dtype(), 0), Select(IsNan(gap), Cast(gap.dtype(), HUGE_VAL), gap));
}

Expr FiniteMagnitude(const Expr& x) {
  if (!IsFloat(x.dtype())) return Cast(DType::kF32, 0);
  return Select(Less(Abs(x), HUGE_VAL), Abs(x), Cast(x.dtype(), 0));
}

// Gives each kernel a twin for each computation beside the definition, which keeps the model's own
// values. The tasks are the definition's, then those of each twin, then those of the checks.
class Checker {
 public:
  Checker(const Model& model, const Target& target, const Schedules& suspect,
          const Schedules* witness)
      : target_(target), tasks_(std::ssize(model.tasks)), twins_(witness != nullptr ? 2 : 1) {
    checked_.model.graph = model.graph;
    checked_.model.open = model.open;
    for (const Task& task : model.tasks) {
      may_use_tf32_ |= task.workload.numerics.may_use_tf32;
      const Workload wide = WithWideSums(task.workload);
      AddTask(wide, PlainSchedule(wide, target));
    }
    for (int task = 0; task < tasks_; ++task)
      AddTask(model.tasks[task].workload, suspect[task].schedule);
    for (int task = 0; witness != nullptr && task < tasks_; ++task) {
      const Workload nudged = WithNudgedSums(model.tasks[task].workload, task);
      AddTask(nudged, ScheduleSpace(nudged, target)
                          .Adapt((*witness)[task].schedule)
                          .value_or(PlainSchedule(nudged, target)));
    }
  }

  CheckedModel Run() && {
    std::vector<Node> nodes;
    GraphBuilder outermost(nodes, "", "check");
    AddChecks(checked_.model.graph, outermost);
    ForEachGraph(checked_.model.graph, [&](Graph& graph) {
      for (Node& node : graph.nodes) {
        if (node.Is<kind::Compute>() && node.compute().task < 0)
          node.compute().task = TaskOfCheck(node);
      }
    });
    return std::move(checked_);
  }

 private:
  void AddTask(const Workload& workload, const Schedule& schedule) {
    checked_.model.tasks.push_back({workload});
    checked_.schedules.push_back({schedule});
  }

  int TaskOfCheck(const Node& node) {
    Workload workload = WorkloadOf(node);
    for (Operand& operand : workload.operands) operand.alignment = SizeOf(operand.dtype);
    const auto [entry, is_new] = checks_.emplace(ToString(workload), checked_.schedules.size());
    if (is_new) AddTask(workload, ScheduleSpace(workload, target_).fallback());
    return entry->second;
  }

  void AddChecks(Graph& graph, GraphBuilder& outer) {
    std::vector<Node> nodes = std::exchange(graph.nodes, {});
    GraphBuilder builder(graph.nodes, outer);
    for (Node& node : nodes) {
      builder.origin = node.origin;
      const bool abrupt = !node.Is<kind::Compute>() || IsAbrupt(node);
      for (const ValueRef& input : node.inputs) {
        if (abrupt || IsCoarse(input->dtype)) Compare(builder, input);
      }
      for (Graph& body : node.bodies()) AddChecks(body, builder);
      // A part of a concatenation has to be written into each twin of the whole.
      if (!abrupt || HasExactSums(node) || (node.Is<kind::Compute>() && node.output()->owner))
        AddTwins(builder, node, abrupt);
      builder.Append(std::move(node));
    }
    builder.origin = "the end";
    for (const Port& output : graph.outputs) Compare(builder, output.value);
  }

  void AddTwins(GraphBuilder& builder, const Node& node, bool abrupt) {
    const ValueRef& owner = OwnerOf(node.output());
    Values& copies = copies_[owner.get()];
    while (copies.size() < twins_) copies.push_back(std::make_shared<Value>(*owner));
    if (RoundingsToHalf(node) > 1) rounded_often_.insert(owner.get());
    for (int twin = 0; twin < twins_; ++twin) {
      Node copy = node;
      copy.outputs = {Twin(node.output(), twin)};
      if (!abrupt || HasExactSums(node)) copy.compute().task += (1 + twin) * tasks_;
      for (ValueRef& input : copy.inputs) {
        if (!abrupt && !IsCoarse(input->dtype)) input = Twin(input, twin);
      }
      builder.Append(std::move(copy));
    }
  }

  ValueRef Twin(const ValueRef& value, int twin) const {
    const auto copies = copies_.find(OwnerOf(value).get());
    return copies == copies_.end() ? value : SamePartOf(copies->second[twin], value);
  }

  // The rule of support/accuracy.h, as a kernel. A 16-bit float that has been rounded only once
  // still shows the float32 that it was.
  void Compare(GraphBuilder& builder, const ValueRef& value) {
    const ValueRef& owner = OwnerOf(value);
    if (!copies_.contains(owner.get()) || !compared_.insert(value).second) return;
    Values operands = {SamePartOf(owner, value)};
    for (int twin = 0; twin < twins_; ++twin) operands.push_back(Twin(value, twin));
    Definition op(builder, "agrees", {}, operands);
    const Access expected = op.input(0);
    const auto most = [&](const std::function<Expr(const Exprs&)>& term) {
      return op.Temporary(Reduce({}, Reducer::kMax, value->shape,
                                 [&](const Exprs&, const Exprs& at) { return term(at); }))({});
    };
    const auto gap_of = [&](int twin) {
      return most(
          [&](const Exprs& at) { return Gap(value->dtype, op.input(1 + twin)(at), expected(at)); });
    };
    const Expr scale = most([&](const Exprs& at) { return FiniteMagnitude(expected(at)); });
    const double tolerance = std::max(
        ModelTolerance(rounded_often_.contains(owner.get()) ? value->dtype : scale.dtype()),
        may_use_tf32_ ? ModelTolerance(DType::kF16) : 0);
    const Expr allowed = Max(scale, 0) * tolerance + 1e-7;
    const Expr gap = gap_of(0);
    Expr departs = Less(allowed, gap);
    if (twins_ > 1) departs = And(departs, LessEqual(gap_of(1), Min(allowed, gap / kWitnessLead)));
    const ValueRef agrees = op.Finish(Map({}, [&](const Exprs&) { return Not(departs); }));
    builder.Require(builder.Element(agrees, 0), kDeparture);
  }

  const Target& target_;
  const int tasks_;
  const int twins_;
  bool may_use_tf32_ = false;  // Which has the digits of a float16.
  CheckedModel checked_;
  std::unordered_map<const Value*, Values> copies_;  // By owner: its twins.
  std::unordered_set<const Value*> rounded_often_;
  std::unordered_set<ValueRef> compared_;
  std::unordered_map<std::string, int> checks_;  // Their tasks, by text.
};

}  // namespace

CheckedModel WithChecks(const Model& model, const Target& target, const Schedules& suspect,
                        const Schedules* witness) {
  return Checker(model, target, suspect, witness).Run();
}

Schedules PlainSchedules(const Model& model, const Target& target) {
  Schedules schedules;
  for (const Task& task : model.tasks) schedules.push_back({PlainSchedule(task.workload, target)});
  return schedules;
}

}  // namespace tunesmith
