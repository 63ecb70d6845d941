#include "compiler/workload/test_data.h"

#include <algorithm>
#include <cmath>

#include "compiler/workload/integer_data.h"

namespace tunesmith {
namespace {

// With fewer outputs than this, all could cancel to near zero, where any error is relatively large.
constexpr int64_t kFewOutputs = 8;
// Stronger weights could make a recurrence chaotic, and no two right kernels would agree.
constexpr double kRecurrentGain = 0.5;

class Ranges {
 public:
  explicit Ranges(const Workload& workload)
      : few_outputs_(AsInteger(Product(workload.operands[0].shape)) < kFewOutputs),
        gain_(workload.steps.empty() ? 1 : kRecurrentGain) {
    for (int index = 0; index < ArgumentCount(workload); ++index) {
      const Operand& operand = workload.operands[index];
      const bool real = IsFloat(operand.dtype);
      buffers_.push_back({.dtype = operand.dtype,
                          .elements = AsInteger(SpanOf(operand)).value(),
                          .constant = operand.role == Operand::Role::kConstant,
                          .low = real ? (few_outputs_ ? 0.25 : -0.5) : 0,
                          .high = real || operand.dtype == DType::kBool ? 1.0 : 7.0});
    }
  }

  void Consider(const Stage& stage) {
    for (const Expr& e : {stage.term, stage.value}) {
      if (e.defined()) Visit(e, [&](const Expr& node) { ConsiderUse(node); });
    }
    if (stage.reducer == Reducer::kProduct) Set(stage.term, 0.99, 1.01);
    if (stage.reducer == Reducer::kSum && stage.term.op() == Op::kMul) {
      const auto terms =
          static_cast<double>(std::max<int64_t>(1, *AsInteger(Product(ExtentsOf(stage.reduced)))));
      const double scale = gain_ * (few_outputs_ ? 1 / terms : std::sqrt(3 / terms));
      Set(stage.term.arg(1), few_outputs_ ? 0 : -scale, scale);
    }
  }

  const std::vector<BufferDescription>& buffers() const { return buffers_; }

 private:
  void ConsiderUse(const Expr& e) {
    switch (e.op()) {
      case Op::kDiv:
      case Op::kSqrt:
      case Op::kLog: Set(e.args().back(), 0.5, 1.5); break;
      case Op::kPow: Set(e.arg(0), 0.5, 1.5); break;
      case Op::kMax: Set(e.arg(1), -1.5, -0.5); break;
      case Op::kMin: Set(e.arg(1), 1, 2); break;
      default: break;
    }
  }

  void Set(const Expr& use, double low, double high) {
    const Expr& e = Unwidened(use);
    if (e.op() != Op::kRead || !IsFloat(e.dtype()) || SourceOf(e) >= buffers_.size()) return;
    buffers_[SourceOf(e)].low = low;
    buffers_[SourceOf(e)].high = high;
  }

  bool few_outputs_;
  double gain_;
  std::vector<BufferDescription> buffers_;
};

}  // namespace

std::vector<BufferDescription> DescribeTestData(const Workload& workload) {
  Ranges ranges(workload);
  for (const Stage& stage : workload.stages) ranges.Consider(stage);
  std::vector<BufferDescription> buffers = ranges.buffers();
  FitToIntegers(workload, buffers);
  return buffers;
}

}  // namespace tunesmith
