#include "compiler/workload/workload.h"

#include <algorithm>

#include "compiler/expr/size.h"

namespace tunesmith {
namespace {

double PointsOf(const Axes& axes) {
  double points = 1;
  for (const Axis& axis : axes) points *= static_cast<double>(AsInteger(axis.extent).value_or(0));
  return points;
}

int ArithmeticIn(const Expr& e) {
  int count = 0;
  Visit(e, [&](const Expr& node) {
    count += IsElementwise(node.op()) && node.op() != Op::kCast && IsFloat(node.dtype());
  });
  return count;
}

// A product of quantised factors counts as much as one of floats.
int ArithmeticInTerm(const Expr& term) {
  const auto is_float = [](const Expr& read) { return IsFloat(read.dtype()); };
  return term.op() == Op::kMul && !std::ranges::all_of(FindAll(term, Op::kRead), is_float)
             ? 1
             : ArithmeticIn(term);
}

// The most elements of an operand that the stages can reach. A gather reads few of its table's.
double ElementsRead(const Workload& workload, int operand) {
  double elements = 0;
  for (const Stage& stage : workload.stages) {
    for (const Expr& read : ReadsOf(stage)) {
      if (SourceOf(read) != operand) continue;
      Axes axes = workload.steps + stage.spatial + stage.reduced;
      std::erase_if(axes, [&](const Axis& axis) { return !DependsOn(read, axis.variable); });
      elements += PointsOf(axes);
    }
  }
  return elements;
}

void VerifyAccess(const Operand& operand, DType dtype, const Exprs& indices, const Axes& axes,
                  bool padded) {
  Check(dtype == operand.dtype, "an access has another type than its operand");
  Check(indices.size() == operand.shape.size(), "an access has another rank than its operand");
  if (padded || PointsOf(axes) == 0) return;
  for (size_t axis = 0; axis < indices.size(); ++axis) {
    const std::optional<Interval> bounds = BoundsOf(indices[axis], axes);
    const std::optional<int64_t> size = AsInteger(operand.shape[axis]);
    Check(!bounds || !size || (bounds->min >= 0 && bounds->max < *size),
          "an access is out of bounds");
  }
}

}  // namespace

Expr SpanOf(const Operand& operand) {
  Expr span = 1;
  Expr any = 1;
  for (size_t axis = 0; axis < operand.shape.size(); ++axis) {
    span = span + (operand.shape[axis] - 1) * operand.strides[axis];
    any = any * Min(operand.shape[axis], 1);
  }
  return span * any;
}

int ArgumentCount(const Workload& workload) {
  return static_cast<int>(std::ranges::count_if(workload.operands, [](const Operand& operand) {
    return operand.role != Operand::Role::kTemporary;
  }));
}

bool HasOnlyOpenSizes(const Workload& workload) {
  return std::ranges::all_of(workload.sizes,
                             [](const Expr& size) { return IsSize(size) && IsOpenEnded(size); });
}

Expr BulkOf(const Workload& workload) {
  const Shape& shape = workload.operands[0].shape;
  const Expr rows = Product({shape.begin(), shape.end() - (shape.empty() ? 0 : 1)});
  return AsInteger(rows) ? Product(shape) : rows;
}

Workload WithSizes(Workload workload, const Exprs& sizes) {
  const Bindings bindings = Bind(workload.sizes, sizes);
  for (Operand& operand : workload.operands) {
    operand.shape = Substitute(operand.shape, bindings);
    operand.strides = Substitute(operand.strides, bindings);
  }
  for (Stage& stage : workload.stages) {
    stage = Substituted(std::move(stage), bindings);
    for (Axes* axes : {&stage.spatial, &stage.reduced}) {
      for (Axis& axis : *axes) axis.extent = Substitute(axis.extent, bindings);
    }
  }
  for (Axis& step : workload.steps) step.extent = Substitute(step.extent, bindings);
  workload.sizes = sizes;
  std::erase_if(workload.sizes, [](const Expr& size) { return AsInteger(size).has_value(); });
  workload.samples.clear();
  return workload;
}

double FlopsOf(const Workload& workload) {
  if (!workload.sizes.empty()) return 0;
  double flops = 0;
  for (const Stage& stage : workload.stages) {
    const double reduction =
        stage.term.defined() ? PointsOf(stage.reduced) * (ArithmeticInTerm(stage.term) + 1) : 0;
    flops += PointsOf(stage.spatial) * (reduction + ArithmeticIn(stage.value));
  }
  return flops * PointsOf(workload.steps);
}

double BytesOf(const Workload& workload) {
  if (!workload.sizes.empty()) return 0;
  double bytes = 0;
  for (int index = 0; index < ArgumentCount(workload); ++index) {
    const Operand& operand = workload.operands[index];
    const auto held =
        static_cast<double>(AsInteger(Min(SpanOf(operand), Product(operand.shape))).value());
    bytes +=
        (index == 0 ? held : std::min(held, ElementsRead(workload, index))) * SizeOf(operand.dtype);
  }
  return bytes;
}

std::string ToString(const Workload& workload) {
  constexpr std::string_view kRoles[] = {"output", "input", "constant", "temporary"};
  std::string text = fmt::format("workload {}\n", workload.key);
  for (size_t index = 0; index < workload.operands.size(); ++index) {
    const Operand& operand = workload.operands[index];
    text +=
        fmt::format("${}: {} {}{} strides {}\n", index, kRoles[static_cast<int>(operand.role)],
                    ShortName(operand.dtype), ToString(operand.shape), ToString(operand.strides));
  }
  for (const auto& [step, count] : workload.steps)
    text += fmt::format("in each step {} < {}:\n", step->name, ToString(count));
  for (const Stage& stage : workload.stages) text += ToString(stage);
  return text;
}

void Verify(const Workload& workload) {
  std::vector<bool> ready;
  for (const Operand& operand : workload.operands) {
    Check(operand.strides.size() == operand.shape.size(), "an operand lacks strides");
    ready.push_back(operand.role == Operand::Role::kInput ||
                    operand.role == Operand::Role::kConstant ||
                    (operand.role == Operand::Role::kTemporary && !workload.steps.empty()));
  }
  for (const Stage& stage : workload.stages) {
    for (const Expr& read : ReadsOf(stage)) {
      Check(ready.at(SourceOf(read)), "a stage reads what nothing has written");
      VerifyAccess(workload.operands[SourceOf(read)], read.dtype(), IndicesOf(read),
                   stage.spatial + stage.reduced, read->padded);
    }
    Check(stage.operand == 0 || stage.operand >= ArgumentCount(workload),
          "a stage writes an input");
    VerifyAccess(workload.operands.at(stage.operand), stage.value.dtype(), stage.at, stage.spatial,
                 false);
    ready[stage.operand] = true;
  }
  Check(ready.at(0), "no stage writes the output");
}

}  // namespace tunesmith
