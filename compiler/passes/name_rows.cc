// Beside products of bytes, the passes over memory that these take are much of a model's time.

#include "compiler/expr/size.h"
#include "compiler/ops/shared.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/quantized.h"

namespace tunesmith {
namespace {

AxisSet LastAxisOf(const ValueRef& x) { return AxesFrom(RankOf(x) - 1, RankOf(x)); }

bool WorksOnRows(const Node& node) {
  return node.operations[0].attributes.Integers("axes") == Dims{RankOf(node.inputs[0]) - 1};
}

// Follows values back through the nodes that made them. Each step returns null if it does not fit,
// or is given null.
class Unmaker {
 public:
  explicit Unmaker(Rewriter& rewriter) : rewriter_(rewriter) {}

  ValueRef Input(const ValueRef& value, std::string_view operation, size_t index = 0) const {
    const std::optional<Node> maker = rewriter_.MakerOf(value, operation);
    return maker ? maker->inputs[index] : nullptr;
  }

  ValueRef Averaged(const ValueRef& mean) const {
    const std::optional<Node> maker = rewriter_.MakerOf(mean, "reduce_mean");
    return maker && WorksOnRows(*maker) ? maker->inputs[0] : nullptr;
  }

  ValueRef Squared(const ValueRef& square) const {
    const ValueRef factor = Input(square, "mul");
    return factor && factor == Input(square, "mul", 1) ? factor : Input(square, "square");
  }

  // The root that `node` divides its first input by, or multiplies it by one over.
  ValueRef DivisorIn(const Node& node) const {
    if (node.Is("div")) return node.inputs[1];
    const ValueRef one = Input(node.inputs[1], "div");
    return one && NumberIn(one) == 1 ? Input(node.inputs[1], "div", 1)
                                     : Input(node.inputs[1], "reciprocal");
  }

 private:
  Rewriter& rewriter_;
};

ValueRef NameNormalization(Rewriter& rewriter, const Node& node) {
  const Unmaker unmaker(rewriter);
  const ValueRef& x = node.inputs[0];
  const ValueRef sum = unmaker.Input(unmaker.DivisorIn(node), "sqrt");
  if (x->dtype != DType::kF32 || !Same(x->shape, node.output()->shape) ||
      unmaker.Squared(unmaker.Averaged(unmaker.Input(sum, "add"))) != x ||
      AsInteger(x->shape.back()) < 1)
    return nullptr;
  const std::optional<double> epsilon = NumberIn(unmaker.Input(sum, "add", 1));
  if (!epsilon) return nullptr;
  const ValueRef uncentred = unmaker.Input(x, "sub");
  const bool is_centred = uncentred && unmaker.Averaged(unmaker.Input(x, "sub", 1)) == uncentred;
  return (is_centred ? ops::Standardized : ops::RmsNormalize)(
      rewriter.graph(), is_centred ? uncentred : x, LastAxisOf(x), static_cast<float>(*epsilon));
}

// ONNX's converter flattens the input of an old Softmax, which would keep attention from being a
// chain.
ValueRef Unflattened(Rewriter& rewriter, const Node& node) {
  const ValueRef x = Unmaker(rewriter).Input(node.inputs[0], "reshape");
  const Shape& shape = node.output()->shape;
  if (!x || !WorksOnRows(node) || RankOf(x) <= shape.size() ||
      !SameSize(x->shape.back(), shape.back()))
    return nullptr;
  return ops::Reshape(rewriter.graph(), ops::Softmax(rewriter.graph(), x, LastAxisOf(x)), shape);
}

}  // namespace

void NameRows(Graph& graph) {
  Rewriter::Apply(graph, [](Rewriter& rewriter, const Node& node) -> ValueRef {
    if (node.Is("softmax")) return Unflattened(rewriter, node);
    return node.Is("div") || node.Is("mul") ? NameNormalization(rewriter, node) : nullptr;
  });
}

}  // namespace tunesmith
