#include "compiler/ops/basic.h"

#include <cmath>

#include "compiler/expr/size.h"
#include "compiler/graph/facts.h"
#include "compiler/ops/narrow.h"
#include "compiler/ops/shape_rules.h"

namespace tunesmith::ops {
namespace {

// So few 16-bit constants may be an exponent or a bound, which operators look at.
constexpr int64_t kFewElements = 16;

ValueRef Binary(GraphBuilder& graph, std::string_view name, const Values& inputs) {
  ExpectSameType(inputs);
  return Invoke(graph, name, inputs);
}

// What two dimensions broadcast to, given that they do. A length and the part of a table of
// positions that it takes must come out as that length, or all later shapes would be a choice.
Expr Joint(GraphBuilder& graph, const Expr& a, const Expr& b) {
  if (AsInteger(a) || AsInteger(b)) return AsInteger(a) ? a : b;
  const bool a_will_do = IsOneWhenever(b, a);
  if (IsOneWhenever(a, b) && (!a_will_do || a.op() == Op::kMin)) return b;
  return a_will_do ? a : graph.Dimension(Select(tunesmith::Equal(a, 1), b, a));
}

Expr Matches(const Expr& dim, const Expr& wanted) {
  return Or(tunesmith::Equal(dim, wanted), tunesmith::Equal(dim, 1));
}

ValueRef SizesNode(GraphBuilder& graph, const Exprs& sizes) {
  if (sizes.empty() || sizes.size() > kMaxRank) Refuse("it lists {} sizes", sizes.size());
  return Definition(graph, "sizes", {{"of", sizes, OpAttribute::Spelling::kBracketed}}, {})
      .Finish(Map({sizes.size()}, [&](const Exprs& at) {
        Expr size = sizes[0];
        for (size_t i = 1; i < sizes.size(); ++i)
          size = Select(tunesmith::Equal(at[0], i), sizes[i], size);
        return size;
      }));
}

ValueRef DefinePositions(Invocation& op) {
  return op.Define(0).Finish(Map(op.WantedShape(1), [](const Exprs& at) { return at[0]; }));
}

ValueRef DefineAll(Invocation& op) {
  Definition node = op.Define(1);
  return node.Finish(Reduce({}, Reducer::kMin, op.Input(0)->shape,
                            [&](const Exprs&, const Exprs& at) { return node.input(0)(at); }));
}

ValueRef DefineUpTo(Invocation& op) {
  return op.Elementwise(
      2, 0, [](const Exprs& x) { return And(LessEqual(0, x[0]), LessEqual(x[0], x[1])); });
}

// The one view that can be a kernel, since no strides run backwards.
ValueRef DefineSlice(Invocation& op) {
  const ValueRef& x = AsStored(op.Input(0));
  const Dims starts = op.Ints("starts");
  const Dims steps = op.Ints("steps");
  const Dims shape = Fixed(op.WantedShape(RankOf(x)));
  bool fits = starts.size() == shape.size() && steps.size() == shape.size();
  for (size_t axis = 0; fits && axis < shape.size(); ++axis) {
    const double reach = static_cast<double>(steps[axis]) * static_cast<double>(shape[axis] - 1);
    fits = starts[axis] >= 0 && starts[axis] <= kMaxElements && std::abs(reach) <= kMaxElements;
  }
  if (!fits) Refuse("its starts and steps do not fit {}", ToString(x->shape));
  return Slice(op.graph, x, ToShape(starts), steps, op.wanted.shape);
}

constexpr Primitive kPrimitives[] = {
    {"sizes", [](Invocation& op) { return SizesNode(op.graph, ToShape(op.Ints("of"))); }},
    {"positions", DefinePositions},
    {"all", DefineAll},
    {"up_to", DefineUpTo},
    {"slice", DefineSlice},
};

}  // namespace

ValueRef Elementwise(GraphBuilder& graph, std::string name, OpAttributes attributes,
                     const Values& inputs, int smooth_inputs,
                     const std::function<Expr(const Exprs&)>& formula) {
  Shape shape;
  for (const ValueRef& input : inputs) shape = Broadcast(graph, shape, input->shape);
  Values stretched;
  for (const ValueRef& input : inputs) stretched.push_back(Stretch(graph, input, shape));
  Definition op(graph, std::move(name), std::move(attributes), stretched);
  op.compute().form = kind::Compute::Form::kElementwise;
  op.compute().smooth_inputs = smooth_inputs;
  return op.Finish(Map(shape, [&](const Exprs& at) {
    Exprs elements;
    for (int index = 0; index < inputs.size(); ++index)
      elements.push_back(op.input(index).Broadcast(at));
    return formula(elements);
  }));
}

ValueRef Add(GraphBuilder& graph, const ValueRef& a, const ValueRef& b) {
  return Binary(graph, "add", {a, b});
}
ValueRef Sub(GraphBuilder& graph, const ValueRef& a, const ValueRef& b) {
  return Binary(graph, "sub", {a, b});
}
ValueRef Mul(GraphBuilder& graph, const ValueRef& a, const ValueRef& b) {
  return Binary(graph, "mul", {a, b});
}
ValueRef Div(GraphBuilder& graph, const ValueRef& a, const ValueRef& b) {
  return Binary(graph, "div", {a, b});
}
ValueRef Equal(GraphBuilder& graph, const ValueRef& a, const ValueRef& b) {
  return Binary(graph, "equal", {a, b});
}
ValueRef Less(GraphBuilder& graph, const ValueRef& a, const ValueRef& b) {
  return Binary(graph, "less", {a, b});
}

ValueRef Where(GraphBuilder& graph, const ValueRef& condition, const ValueRef& yes,
               const ValueRef& no) {
  ExpectSameType({yes, no});
  return Invoke(graph, "where", {condition, yes, no});
}

ValueRef Convert(GraphBuilder& graph, const ValueRef& x, DType dtype) {
  if (x->dtype == dtype) return x;
  if (IsNarrow(dtype)) return ToNarrow(graph, x, dtype);
  if (IsNarrow(x->dtype)) return Convert(graph, AsPlain(graph, x), dtype);
  if (AsStored(x)->dtype == dtype) return AsStored(x);
  if (const ValueRef& exact = FactsOf(x).unrounded; exact && IsFloat(dtype))
    return Convert(graph, exact, dtype);
  if (IsHalf(x->dtype) && dtype == DType::kF32) return Widen(graph, x);
  return Invoke(graph, "cast", {x}, {{"to", dtype}});
}

ValueRef Widen(GraphBuilder& graph, const ValueRef& x) {
  if (!IsHalf(x->dtype)) return x;
  // The squares within a normalisation do not fit 16 bits, though its input and its result do.
  if (FactsOf(x).unrounded) return FactsOf(x).unrounded;
  // Weights of 16 bits stay so.
  const bool folds = x->constant && x->constant->size() <= kFewElements;
  std::vector<Node> cast;
  GraphBuilder aside(cast, graph);
  aside.folds = false;
  ValueRef wide = Invoke(aside, "cast", {x}, {{"to", DType::kF32}});
  if (folds) return graph.Add(std::move(cast[0]));
  Note(wide).narrow = x;
  graph.Append(std::move(cast[0]));
  return wide;
}

ValueRef AsResult(GraphBuilder& graph, const ValueRef& x, DType dtype) {
  ValueRef result = Convert(graph, x, dtype);
  if (IsHalf(dtype) && x->dtype == DType::kF32 && !FactsOf(x).narrow) Note(result).unrounded = x;
  return result;
}

ValueRef Number(DType dtype, double value) {
  return NewConstant(Tensor::Of<double>(dtype, {}, {value}));
}

ValueRef Sizes(GraphBuilder& graph, const Exprs& sizes) {
  if (const std::optional<Dims> dims = AsDims(sizes))
    return NewConstant(Tensor::Of(DType::kI64, {std::ssize(*dims)}, *dims));
  return SizesNode(graph, sizes);
}

ValueRef Positions(GraphBuilder& graph, const Expr& count) {
  return Invoke(graph, "positions", {}, {}, {{count}});
}

ValueRef Zeros(GraphBuilder& graph, DType dtype, const Shape& shape) {
  return Expand(graph, Number(dtype, 0), shape);
}

Shape Broadcast(GraphBuilder& graph, const Shape& a, const Shape& b) {
  Shape result = a.size() >= b.size() ? a : b;
  const Shape& shorter = a.size() >= b.size() ? b : a;
  auto dim = result.end() - std::ssize(shorter);
  for (const Expr& other : shorter) {
    if (IsInteger(*dim, 1)) *dim = other;
    if (!SameSize(*dim, other) && !IsInteger(other, 1)) {
      graph.Require(Or(Matches(*dim, other), tunesmith::Equal(other, 1)),
                    "the shapes {} and {} do not broadcast", {a, b});
      *dim = Joint(graph, *dim, other);
    }
    ++dim;
  }
  return result;
}

ValueRef Stretch(GraphBuilder& graph, const ValueRef& x, const Shape& shape) {
  Shape stretched(shape.end() - RankOf(x), shape.end());
  for (int axis = 0; axis < RankOf(x); ++axis) {
    if (IsInteger(x->shape[axis], 1)) stretched[axis] = 1;
  }
  return Expand(graph, x, stretched);
}

ValueRef BroadcastTo(GraphBuilder& graph, const ValueRef& x, const Shape& shape,
                     std::string_view what) {
  Expr fits = Bool(x->shape.size() <= shape.size());
  for (size_t i = 0; i < std::min(x->shape.size(), shape.size()); ++i)
    fits = And(fits, Matches(x->shape.rbegin()[i], shape.rbegin()[i]));
  graph.Require(fits, std::string(what) + " of shape {} does not broadcast to {}",
                {x->shape, shape});
  return Stretch(graph, x, shape);
}

ValueRef Conform(GraphBuilder& graph, const ValueRef& x, const Shape& shape,
                 std::string_view what) {
  if (Same(x->shape, shape)) return x;
  graph.Require(AllEqual(x->shape, shape), std::string(what) + " has shape {}, expected {}",
                {x->shape, shape});
  return View(graph, "conform", {}, x, shape, std::identity());
}

ValueRef PerChannel(GraphBuilder& graph, const ValueRef& vector, const ValueRef& x,
                    std::string_view what) {
  return Reshape(graph, Conform(graph, vector, {x->shape[1]}, what),
                 Concatenate({{x->shape[1]}, Shape(x->shape.size() - 2, 1)}));
}

void RequireAll(GraphBuilder& graph, const ValueRef& conditions, std::string_view message,
                const std::vector<Shown>& shown) {
  graph.Require(graph.Element(Invoke(graph, "all", {conditions}), 0), message, shown);
}

ValueRef RequireUpTo(GraphBuilder& graph, const ValueRef& x, const Expr& most,
                     std::string_view what) {
  ExpectIntegers(x, what);
  ValueRef wide = Convert(graph, x, DType::kI64);
  const ValueRef inside = Invoke(graph, "up_to", {wide, Reshape(graph, Sizes(graph, {most}), {})});
  RequireAll(graph, inside, std::string(what) + " must be from 0 to {}", {most});
  return wide;
}

}  // namespace tunesmith::ops

std::span<const tunesmith::Primitive> tunesmith::BasicPrimitives() { return ops::kPrimitives; }
