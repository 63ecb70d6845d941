#include "compiler/workload/integer_data.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <unordered_map>

#include "compiler/expr/rounding.h"

namespace tunesmith {
namespace {

// The typical size of what is rounded to a byte. Some of it then saturates, and most does not.
constexpr double kTypicalSteps = 48;

class Fitter {
 public:
  Fitter(const Workload& workload, std::vector<BufferDescription>& buffers)
      : workload_(workload), buffers_(buffers) {}

  void Run() {
    for (const Stage& stage : workload_.stages) KeepIndicesSmall(stage);
    for (size_t operand = 1; operand < buffers_.size(); ++operand) {
      if (SizeOf(buffers_[operand].dtype) <= 2) SpanWholeType(static_cast<int>(operand));
    }
    for (const Stage& stage : workload_.stages) Fit(stage);
  }

 private:
  void KeepIndicesSmall(const Stage& stage) {
    for (const Expr& read : ReadsOf(stage)) {
      for (const Expr& index : IndicesOf(read)) {
        for (const Expr& inner : FindAll(index, Op::kRead)) settled_.insert(SourceOf(inner));
      }
    }
  }

  // Whether an operand's range is still free, which it then is no longer.
  bool Settles(int operand) { return operand < buffers_.size() && settled_.insert(operand).second; }

  void SpanWholeType(int operand) {
    const DType dtype = workload_.operands[operand].dtype;
    if (IsFloat(dtype) || dtype == DType::kBool || IsNarrow(dtype) || !Settles(operand)) return;
    const double count = std::ldexp(1, 8 * std::min(SizeOf(dtype), 4));  // A double holds these.
    const auto bound = static_cast<double>(workload_.operands[operand].bound);
    const double low = IsSigned(dtype) ? -count / 2 : 0;
    buffers_[operand].low = bound != 0 ? std::max(low, -bound) : low;
    buffers_[operand].high = bound != 0 ? bound : low + count - 1;
  }

  void Fit(const Stage& stage) {
    if (stage.term.defined()) {
      if (stage.reducer == Reducer::kSum && stage.term.op() == Op::kMul) {
        for (const Expr& read : FindAll(stage.term, Op::kRead)) SpanWholeType(SourceOf(read));
      }
      const double terms =
          std::max(1.0, static_cast<double>(*AsInteger(Product(ExtentsOf(stage.reduced)))));
      const double growth = stage.reducer == Reducer::kSum ? std::sqrt(terms) : 1;
      // Scales within a sum aim at a total of 1.
      aim_ = 1 / growth;
      const double term = SizeOfSteps(stage.term);
      sizes_[stage.total.get()] = term * growth;
    }
    aim_ = 1;
    rounded_ = RoundedIn(stage.value);
    written_[stage.operand] = SizeOfSteps(stage.value);
  }

  // The typical magnitude of `e` if it comes from such integers, and otherwise 0.
  double SizeOfSteps(const Expr& whole) {
    Visit(whole, [&](const Expr& e) {
      if (!sizes_.contains(e.get())) sizes_[e.get()] = Estimate(e);
    });
    return sizes_[whole.get()];
  }

  double Estimate(const Expr& e) {
    if (e.op() == Op::kRead) {
      if (SourceOf(e) >= buffers_.size()) return written_[SourceOf(e)];
      const auto [dtype, elements, constant, low, high] = buffers_[SourceOf(e)];
      return IsFloat(dtype) || high < 64 ? 0
                                         : std::sqrt((low * low + low * high + high * high) / 3);
    }
    if (e.args().empty()) return 0;
    const double first = sizes_[e.arg(0).get()];
    const double last = sizes_[e.args().back().get()];
    switch (e.op()) {
      case Op::kAnd:
        return AsInteger(e.arg(1)) ? std::min(first, static_cast<double>(*AsInteger(e.arg(1))))
                                   : first;
      case Op::kMul:
      case Op::kDiv: return Scaled(e, first, last);
      case Op::kAdd: return Shifted(e, std::max(first, last));
      case Op::kExp:
      case Op::kTanh:
      case Op::kErf: return std::min(first, 1.0);
      default: return std::max(first, last);
    }
  }

  double Scaled(const Expr& e, double first, double last) {
    const bool divides = e.op() == Op::kDiv;
    const bool is_rounded = std::ranges::count(rounded_, e.get(), &Expr::get) > 0;
    const Expr& scale = Unwidened(e.arg(1));
    if (first > 0 && last > 0) return divides ? first / last : first * last;
    if (last > 0 || (first == 0 && !is_rounded) || scale.op() != Op::kRead ||
        !IsFloat(scale.dtype()) || !Settles(SourceOf(scale)))
      return std::max(first, last);
    const double aim = is_rounded ? kTypicalSteps : aim_;
    const double factor = aim / (first > 0 ? first : 0.5);
    const double middle =
        std::max(divides ? 1 / factor : factor, IsHalf(scale.dtype()) ? 0x1p-13 : 0);
    buffers_[SourceOf(scale)].low = 0.5 * middle;
    buffers_[SourceOf(scale)].high = 1.5 * middle;
    return aim;
  }

  // An integer bias is a fraction of the sums that it joins.
  double Shifted(const Expr& e, double size) {
    const Expr& bias = e.arg(1);
    if (size > 0 && bias.op() == Op::kRead && bias.dtype() == DType::kI32 &&
        Settles(SourceOf(bias))) {
      buffers_[SourceOf(bias)].high = std::min(size / 2, 0x1p30);
      buffers_[SourceOf(bias)].low = -buffers_[SourceOf(bias)].high;
    }
    return size;
  }

  const Workload& workload_;
  std::vector<BufferDescription>& buffers_;
  std::set<int> settled_;
  std::unordered_map<const ExprNode*, double> sizes_;
  std::unordered_map<int, double> written_;  // By temporary.
  Exprs rounded_;
  double aim_ = 1;
};

}  // namespace

void FitToIntegers(const Workload& workload, std::vector<BufferDescription>& buffers) {
  Fitter(workload, buffers).Run();
}

}  // namespace tunesmith
