#include "compiler/forms/attention.h"

#include <algorithm>

#include "compiler/expr/size.h"
#include "compiler/forms/parts.h"

namespace tunesmith {
namespace {

bool SumsAlongOneAxis(const Stage& stage) {
  return IsProduct(stage) && stage.reduced.size() == 1 && IsFloat(stage.term.dtype());
}

// Heads that were joined and are parted again leave indices like (3 * i + j) / 3, which is i.
Expr WithoutIdleDivision(const Expr& e, const Axes& axes) {
  if ((e.op() != Op::kDiv && e.op() != Op::kRem) || e.dtype() != DType::kI64) return e;
  const int64_t divisor = AsInteger(e.arg(1)).value_or(0);
  if (divisor <= 0) return e;
  Expr quotient = 0;
  Expr rest = e.arg(0);
  for (const Axis& axis : axes) {
    const int64_t stride = FixedStrideOf(rest, axis.variable).value_or(0);
    if (stride <= 0 || stride % divisor != 0) continue;
    quotient = quotient + axis.variable * (stride / divisor);
    rest = Substitute(rest, {{axis.variable, 0}});
  }
  const std::optional<Interval> bounds = BoundsOf(rest, axes);
  if (!bounds || bounds->min < 0 || bounds->max >= divisor) return e;
  return e.op() == Op::kDiv ? quotient : rest;
}

Expr Replaced(const Expr& e, const Expr& part, const Expr& by) {
  return Rewrite(e, [&](const Expr& node) { return Same(node, part) ? by : node; });
}

// Works back from the last product, and puts each temporary's definition in place of its reads.
class AttentionMatcher {
 public:
  explicit AttentionMatcher(const Workload& workload)
      : workload_(workload),
        last_(workload.stages.back()),
        dtype_(last_.term.dtype()),
        most_(Variable("most", {dtype_})),
        inverse_(Variable("inverse", {dtype_})),
        form_{.workload = workload,
              .key = last_.reduced[0],
              .depth = {Variable("depth"), 0},
              .score = Variable("score", {dtype_}),
              .share = Variable("share", {dtype_}),
              .undefined = Variable("undefined", {DType::kBool})} {
    form_.workload.operands.resize(ArgumentCount(workload));
    for (const Axis& axis : workload.stages.back().spatial) {
      if (IsInteger(axis.extent, 1)) {
        last_ = Substituted(last_, {{axis.variable, 0}});
      } else {
        axes_.push_back(axis);
      }
    }
  }

  std::optional<Attention> Match() && {
    const Expr weight = Inlined(last_.term.arg(0));
    if (!fits_ || !product_.defined() || !form_.logit.defined() || !exponential_.defined() ||
        !Same(exponential_, Exp(form_.logit - most_)))
      return std::nullopt;
    form_.weight = Replaced(weight, exponential_ * inverse_, form_.share);
    for (const Expr& e : {form_.logit, form_.weight}) {
      if (DependsOn(e, most_) || DependsOn(e, inverse_)) return std::nullopt;
    }
    form_.queries = Unwidened(product_.arg(0));
    form_.keys = Unwidened(product_.arg(1));
    form_.values = Unwidened(last_.term.arg(1));
    form_.reweighs = Reweighs();
    if (DependsOn(form_.queries, form_.key.variable) || !AsInteger(form_.depth.extent) ||
        !std::ranges::all_of(Exprs{form_.queries, form_.keys, form_.values},
                             [&](const Expr& e) { return !IsTemporary(e) && !e->padded; }) ||
        std::ranges::any_of(FindAll(last_.value, Op::kRead),
                            [&](const Expr& e) { return IsTemporary(e); }))
      return std::nullopt;
    AssignAxes();
    return std::move(form_);
  }

 private:
  bool IsTemporary(const Expr& read) const { return SourceOf(read) >= ArgumentCount(workload_); }

  Expr Inlined(const Expr& e) {
    return Rewrite(e, [&](const Expr& node) {
      if (Same(node, form_.key.variable) && IsInteger(form_.key.extent, 1)) return Expr(0);
      return node.op() == Op::kRead && IsTemporary(node) ? DefinitionOf(node)
                                                         : WithoutIdleDivision(node, axes_);
    });
  }

  Expr DefinitionOf(const Expr& read) {
    const std::vector<Stage>& stages = workload_.stages;
    const auto writer = std::ranges::find(stages, SourceOf(read), &Stage::operand);
    fits_ = fits_ && !read->padded &&
            std::ranges::count(stages, SourceOf(read), &Stage::operand) == 1 &&
            Same(writer->at, VariablesOf(writer->spatial));
    if (!fits_) return read;
    const Stage stage = Substituted(*writer, Bind(writer->at, IndicesOf(read)));
    if (stage.reducer == Reducer::kNone) return Inlined(stage.value);
    if (SumsAlongOneAxis(stage) && stage.term.dtype() == dtype_) {
      form_.depth.extent = stage.reduced[0].extent;
      Note(product_, stage, form_.depth);
      return Inlined(Substitute(stage.value, {{stage.total, form_.score}}));
    }
    fits_ = stage.reduced.size() == 1 && SameSize(stage.reduced[0].extent, form_.key.extent) &&
            stage.term.dtype() == dtype_ && !DependsOn(read, form_.key.variable);
    if (fits_ && stage.reducer == Reducer::kMax && Same(stage.value, stage.total)) {
      Note(form_.logit, stage, form_.key);
      return most_;
    }
    if (fits_ && stage.reducer == Reducer::kSum && Same(stage.value, 1 / stage.total)) {
      Note(exponential_, stage, form_.key);
      return inverse_;
    }
    fits_ = false;
    return read;
  }

  // Every way that leads to a reduction has to find the same term.
  void Note(Expr& known, const Stage& stage, const Axis& along) {
    const Expr term =
        Inlined(Substitute(stage.term, {{stage.reduced[0].variable, along.variable}}));
    fits_ = fits_ && (!known.defined() || Same(known, term));
    known = term;
  }

  // Either all of a row's shares are NaN, or none is.
  Expr Reweighs() const {
    const Expr& weight = form_.weight;
    if (Same(weight, form_.share)) return Bool(false);
    if (weight.op() != Op::kSelect) return Bool(true);
    const Expr condition = Replaced(weight.arg(0), IsNan(form_.share), form_.undefined);
    for (const Expr& variable : {form_.share, form_.score, form_.key.variable}) {
      if (DependsOn(condition, variable)) return Bool(true);
    }
    if (Same(weight.arg(2), form_.share)) return condition;
    return Same(weight.arg(1), form_.share) ? Not(condition) : Bool(true);
  }

  // Sorts the output's axes into items, rows and the column, and makes loads of the reads.
  void AssignAxes() {
    Axes rows;
    form_.column = {Variable("column"), 1};
    for (const Axis& axis : axes_) {
      const auto moves = [&](const Expr& e) { return DependsOn(e, axis.variable); };
      if (std::ranges::none_of(Exprs{product_, form_.logit, form_.weight}, moves) &&
          AsInteger(axis.extent)) {
        if (!IsInteger(form_.column.extent, 1)) form_.items.push_back(form_.column);
        form_.column = axis;
      } else {
        (moves(form_.keys) || moves(form_.values) ? form_.items : rows).push_back(axis);
      }
    }
    // A row's number is then divided only by constants.
    std::ranges::stable_partition(rows, [](const Axis& axis) { return !AsInteger(axis.extent); });
    form_.row = {Variable("row"), Product(ExtentsOf(rows))};
    const Bindings point = Bind(VariablesOf(rows), Unravel(form_.row.variable, ExtentsOf(rows)));

    Stage stage = last_;
    stage.reduced = {form_.key, form_.depth};
    for (Expr* e : {&form_.queries, &form_.keys, &form_.values, &form_.logit, &form_.weight,
                    &form_.reweighs}) {
      stage.term = *e;
      *e = Substitute(Flatten(workload_, stage).term, point);
    }
    form_.result = Substituted(Flatten(workload_, last_), point);
  }

  const Workload& workload_;
  Stage last_;
  Axes axes_;  // The output's, but for those of one element.
  DType dtype_;
  Expr most_;  // These two stand for the softmax's statistics.
  Expr inverse_;
  Attention form_;
  Expr product_;  // The terms of the scores, and of the softmax's sum.
  Expr exponential_;
  bool fits_ = true;
};

}  // namespace

std::optional<Attention> MatchAttention(const Workload& workload) {
  if (!HasOnlyOpenSizes(workload) || !workload.steps.empty() ||
      !SumsAlongOneAxis(workload.stages.back()) ||
      std::ranges::count(workload.stages, 0, &Stage::operand) != 1 ||
      workload.stages.back().operand != 0)
    return std::nullopt;
  return AttentionMatcher(workload).Match();
}

}  // namespace tunesmith
