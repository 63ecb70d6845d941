#include "compiler/workload/evaluate.h"

#include <algorithm>
#include <type_traits>
#include <unordered_map>

#include "compiler/workload/nest.h"
#include "support/interrupt.h"

namespace tunesmith {
namespace {

// An expression is evaluated at this many points at a time, which spreads the cost of walking it.
constexpr int64_t kBatch = 256;
using Column = std::vector<Scalar>;

class Evaluator {
 public:
  explicit Evaluator(std::vector<Tensor>& buffers) : buffers_(buffers) {}

  void Run(const Nest& nest) {
    const int64_t points = AsInteger(Product(ExtentsOf(nest.spatial))).value();
    const Exprs index_steps = Prepare(nest.at[0]);
    const Exprs value_steps = Prepare(nest.value);
    const Expr sum = nest.term.defined() ? RunningTotal(nest) : Expr();
    const Exprs sum_steps = sum.defined() ? Prepare(sum) : Exprs();
    Dims point(nest.spatial.size());
    for (int64_t first = 0; first < points; first += kBatch) {
      ThrowIfInterrupted();
      count_ = std::min(kBatch, points - first);
      Enumerate(nest.spatial, point);
      if (sum.defined()) Reduce(nest, sum, sum_steps);
      Compute(index_steps);
      Compute(value_steps);
      Store(buffers_[nest.operand], Of(nest.at[0]), Of(nest.value));
    }
  }

 private:
  Column& Of(const Expr& e) { return columns_.try_emplace(e.get(), kBatch).first->second; }

  // Fills in the constants of `e`, and returns the nodes that have to be computed, in order.
  Exprs Prepare(const Expr& e) {
    Exprs steps;
    Visit(e, [&](const Expr& node) {
      if (node.op() == Op::kConstant) std::ranges::fill(Of(node), node->value);
      if (!node.args().empty()) steps.push_back(node);
    });
    return steps;
  }

  Expr RunningTotal(const Nest& nest) {
    const DType dtype = IsFloat(nest.term.dtype()) ? DType::kF64 : nest.term.dtype();
    running_ = Variable("running", {dtype});
    return Combine(nest.reducer, running_, Cast(dtype, nest.term));
  }

  static void Advance(const Axes& axes, Dims& point) {
    for (size_t axis = axes.size(); axis-- > 0;) {
      if (++point[axis] < axes[axis].extent->value.integer) return;
      point[axis] = 0;
    }
  }

  void Enumerate(const Axes& axes, Dims& point) {
    std::vector<Column*> columns;
    for (const Axis& axis : axes) columns.push_back(&Of(axis.variable));
    for (int64_t i = 0; i < count_; ++i, Advance(axes, point)) {
      for (size_t axis = 0; axis < axes.size(); ++axis) (*columns[axis])[i] = {point[axis]};
    }
  }

  void Reduce(const Nest& nest, const Expr& sum, const Exprs& steps) {
    Column& running = Of(running_);
    std::ranges::fill(running, Identity(nest.reducer, running_.type())->value);
    Dims point(nest.reduced.size());
    const int64_t terms = AsInteger(Product(ExtentsOf(nest.reduced))).value();
    for (int64_t term = 0; term < terms; ++term, Advance(nest.reduced, point)) {
      for (size_t axis = 0; axis < point.size(); ++axis) {
        std::fill_n(Of(nest.reduced[axis].variable).begin(), count_, Scalar{point[axis]});
      }
      Compute(steps);
      std::copy_n(Of(sum).begin(), count_, running.begin());
    }
    std::ranges::transform(running, Of(nest.total).begin(), [&](Scalar total) {
      return Convert(total, running_.dtype(), nest.total.dtype());
    });
  }

  void Compute(const Exprs& steps) {
    for (const Expr& e : steps) {
      const Column& a = Of(e.arg(0));
      const Column& b = Of(e.arg(std::min<size_t>(1, e.args().size() - 1)));
      const Column& c = Of(e.args().back());
      Column& result = Of(e);
      if (e.op() == Op::kLoad) {
        Load(buffers_[SourceOf(e)], a, IsGuarded(e) ? &b : nullptr, c, result);
        continue;
      }
      const Op op = e.op();
      const DType dtype = e.dtype();
      const DType operand = e.arg(0).dtype();
      for (int64_t i = 0; i < count_; ++i) result[i] = Apply(op, dtype, operand, a[i], b[i], c[i]);
    }
  }

  void Load(const Tensor& buffer, const Column& index, const Column* guard, const Column& fill,
            Column& result) const {
    const int64_t size = buffer.size();
    WithStorageType(buffer.dtype(), [&]<typename T>(T) {
      const auto* elements = reinterpret_cast<const T*>(buffer.data());
      for (int64_t i = 0; i < count_; ++i) {
        if (guard != nullptr && (*guard)[i].integer == 0) {
          result[i] = fill[i];
          continue;
        }
        if (index[i].integer < 0 || index[i].integer >= size) Bug("a load is out of bounds");
        result[i] = ToScalar(elements[index[i].integer]);
      }
    });
  }

  void Store(Tensor& buffer, const Column& index, const Column& value) const {
    WithStorageType(buffer.dtype(), [&]<typename T>(T) {
      auto* elements = reinterpret_cast<T*>(buffer.data());
      for (int64_t i = 0; i < count_; ++i) {
        elements[index[i].integer] = FromScalar<T>(value[i]);
      }
    });
  }

  std::vector<Tensor>& buffers_;
  std::unordered_map<const ExprNode*, Column> columns_;
  Expr running_;
  int64_t count_ = 0;
};

}  // namespace

Tensor Evaluate(const Workload& workload, const std::vector<Tensor>& inputs) {
  std::vector<Tensor> buffers;
  for (const Operand& operand : workload.operands) {
    const bool given = !buffers.empty() && buffers.size() <= inputs.size();
    buffers.push_back(given ? inputs[buffers.size() - 1]
                            : Tensor(operand.dtype, {AsInteger(SpanOf(operand)).value()}));
  }
  for (int64_t step = 0; step < AsInteger(Product(ExtentsOf(workload.steps))); ++step) {
    const Bindings now = Bind(VariablesOf(workload.steps), Exprs(workload.steps.size(), step));
    for (const Stage& stage : workload.stages)
      Evaluator(buffers).Run(CanonicalNest(workload, Substituted(stage, now)));
  }
  return buffers[0];
}

Expr ElementOf(const Tensor& tensor, int64_t position) {
  return WithStorageType(tensor.dtype(), [&]<typename T>(T) {
    return Constant(tensor.dtype(), ToScalar(reinterpret_cast<const T*>(tensor.data())[position]));
  });
}

Tensor TensorOf(DType dtype, Dims dims, const Exprs& constants) {
  Tensor tensor(dtype, std::move(dims));
  WithStorageType(dtype, [&]<typename T>(T) {
    std::ranges::transform(constants, reinterpret_cast<T*>(tensor.data()),
                           [](const Expr& e) { return FromScalar<T>(e->value); });
  });
  return tensor;
}

}  // namespace tunesmith
