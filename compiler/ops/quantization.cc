// Operators between floats and the small integers that stand for them.

#include "compiler/ops/quantization.h"

#include <algorithm>
#include <cmath>

#include "compiler/expr/rounding.h"
#include "compiler/ops/along_axes.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/narrow.h"
#include "compiler/ops/operators.h"
#include "compiler/ops/shared.h"
#include "support/narrow.h"

namespace tunesmith {
namespace {

constexpr char kParameter[] = "a scale or a zero point";

// `formula` takes the element less its zero point, and then that of `scale` if there is one.
// Weights are not folded, so that passes find them as narrow as the file has them.
ValueRef FromIntegers(GraphBuilder& graph, std::string name, const ops::Quantized& x,
                      const std::function<Expr(const Expr& centred, const Exprs& all)>& formula) {
  ExpectIntegers(x.integers, "a quantised input");
  if (x.zero) ExpectSameType({x.integers, x.zero});
  Values inputs = {x.integers};
  if (x.scale) inputs.push_back(ops::BroadcastTo(graph, x.scale, x.integers->shape, "a scale"));
  if (x.zero) ops::BroadcastTo(graph, x.zero, x.integers->shape, "a zero point");
  const bool has_zero = !ops::IsAbsent(x.zero);
  if (has_zero) inputs.push_back(ops::Stretch(graph, x.zero, x.integers->shape));

  Definition op(graph, std::move(name), {}, inputs);
  op.compute().form = kind::Compute::Form::kElementwise;
  if (RankOf(x.integers) > 1) op.LeaveUnfolded();
  return op.Finish(Map(x.integers->shape, [&](const Exprs& at) {
    Exprs elements;
    for (int index = 0; index < inputs.size(); ++index)
      elements.push_back(op.input(index).Broadcast(at));
    const Expr wide = Cast(DType::kI32, elements[0]);
    return formula(has_zero ? wide - Cast(DType::kI32, elements.back()) : wide, elements);
  }));
}

// Dequantises narrow floats that have been widened.
ValueRef FromFloats(GraphBuilder& graph, const ops::Quantized& x) {
  const ValueRef centred = ops::IsAbsent(x.zero) ? x.integers : ops::Sub(graph, x.integers, x.zero);
  return ops::Mul(graph, ops::Convert(graph, centred, x.scale->dtype), x.scale);
}

// The input of QuantizeLinear or DequantizeLinear, with its scale and its zero point. Blocks become
// an axis of their own, along which those broadcast.
class Parameters {
 public:
  Parameters(Call& call, const ValueRef& x)
      : graph_(call.graph),
        x_(x),
        axis_(call.Int("axis", 1)),
        block_(IsInteger(Product(call.Input(1)->shape), 1) ? 0 : call.Int("block_size", 0)) {
    call.Ignore("block_size");
    if (block_ < 0 || block_ > kMaxElements) Refuse("block_size is {}", block_);
    if (block_ == 0) return;
    axis_ = NormalizeAxis(axis_, RankOf(x));
    blocks_ = (x->shape[axis_] + (block_ - 1)) / block_;
    if (const std::optional<int64_t> size = AsInteger(x->shape[axis_]))
      block_ = std::clamp<int64_t>(*size, 1, block_);
  }

  // The last block is filled up.
  ValueRef Input() const {
    if (block_ == 0) return x_;
    const Expr rest = graph_.Dimension(blocks_ * block_ - x_->shape[axis_]);
    const Exprs pads = With(Exprs(2 * x_->shape.size(), 0), RankOf(x_) + axis_, rest);
    return ops::Reshape(
        graph_, IsInteger(rest, 0) ? x_ : ops::Pad(graph_, x_, pads, ops::Number(x_->dtype, 0)),
        Spliced(x_->shape, axis_, 1, {blocks_, block_}));
  }

  ValueRef Spread(const ValueRef& parameter) const {
    if (block_ == 0 || !parameter) return ops::AlongAxis(graph_, parameter, x_, axis_);
    return ops::Reshape(
        graph_, ops::Conform(graph_, parameter, With(x_->shape, axis_, blocks_), kParameter),
        Spliced(x_->shape, axis_, 1, {blocks_, 1}));
  }

  ValueRef Output(const ValueRef& y) const {
    if (block_ == 0) return y;
    const ValueRef whole = ops::Reshape(graph_, y, With(x_->shape, axis_, blocks_ * block_));
    if (Same(whole->shape, x_->shape)) return whole;
    return ops::Part(graph_, whole, static_cast<int>(axis_), 0, x_->shape[axis_]);
  }

 private:
  GraphBuilder& graph_;
  ValueRef x_;
  int64_t axis_;
  int64_t block_;
  Expr blocks_;
};

DType TypeOr(Call& call, const std::string& name, DType usual) {
  const int64_t code = call.Int(name, 0);
  return code == 0 ? usual : OnnxType(code);
}

// The scale's, unless that holds only an exponent.
DType TypeOfScale(Call& call) {
  const DType dtype = call.StoredInput(1)->dtype;
  return dtype == DType::kF8E8M0 ? DType::kF32 : dtype;
}

ValueRef ScaleOf(Call& call) {
  const ValueRef scale = call.Input(1);
  return scale->dtype == DType::kF8E8M0 ? ops::AsPlain(call.graph, scale) : call.FloatInput(1);
}

Values QuantizeLinear(Call& call) {
  GraphBuilder& graph = call.graph;
  const bool saturate = call.Flag("saturate", true);
  const DType precision = TypeOr(call, "precision", TypeOfScale(call));
  if (!IsFloat(precision)) Refuse("it cannot divide in {}", Name(precision));
  const auto rounded = [&](const ValueRef& x) {
    return ops::Widen(graph, ops::Convert(graph, x, precision));
  };
  const Parameters parameters(call, call.Input(0));
  const DType dtype = TypeOr(call, "output_dtype", DType::kU8);
  const ValueRef zero =
      call.OptionalInput(2) ? parameters.Spread(call.Input(2)) : ops::Number(dtype, 0);
  const ValueRef x = rounded(parameters.Input());
  const ValueRef steps = rounded(ops::Div(graph, x, rounded(parameters.Spread(call.Input(1)))));
  if (FormatOf(zero->dtype) == nullptr)
    return {parameters.Output(ops::ToIntegers(graph, steps, zero))};
  const ValueRef moved =
      ops::IsAbsent(zero) ? steps : ops::Add(graph, steps, ops::Convert(graph, zero, steps->dtype));
  return {parameters.Output(ops::ToNarrow(graph, moved, zero->dtype, {saturate}))};
}

Values DequantizeLinear(Call& call) {
  GraphBuilder& graph = call.graph;
  call.typed_outputs = 0;
  const ValueRef stored = call.StoredInput(0);
  if (call.AnyInput(2)) ExpectSameType({stored, call.StoredInput(2)});
  const Parameters parameters(call, ops::AsPlain(graph, call.Input(0)));
  const ops::Quantized x{parameters.Input(), parameters.Spread(ScaleOf(call)),
                         parameters.Spread(ops::AsPlain(graph, call.OptionalInput(2)))};
  const ValueRef y = parameters.Output(
      FormatOf(stored->dtype) != nullptr ? FromFloats(graph, x) : ops::Dequantize(graph, x));
  return {ops::AsResult(graph, y, TypeOr(call, "output_dtype", TypeOfScale(call)))};
}

Values DynamicQuantizeLinear(Call& call) {
  const auto [integers, scale, zero] = ops::QuantizeDynamically(call.graph, call.FloatInput(0));
  return {integers, scale, zero};
}

ValueRef ZeroOf(const Invocation& op, size_t index) {
  return index < op.inputs.size() ? op.inputs[index] : nullptr;
}

ValueRef DefineDequantize(Invocation& op) {
  return ops::Dequantize(op.graph, {op.Input(0), op.FloatInput(1), ZeroOf(op, 2)});
}

// The zero point of a narrow type comes as a byte.
ValueRef DefineQuantize(Invocation& op) {
  const DType dtype = op.Type("to", op.Input(1)->dtype);
  ExpectIntegers(op.Input(1), "a zero point");
  if (SizeOf(dtype) > 2 || ByteTypeOf(dtype) != op.Input(1)->dtype)
    Refuse("it cannot quantise to {}", Name(dtype));
  const double levels = std::ldexp(1, BitsOf(dtype));
  const double least = IsSigned(dtype) ? -levels / 2 : 0;
  return op.Elementwise(2, 0, [&](const Exprs& e) {
    return RoundInto(dtype, e[0], e[1], {least, least + levels - 1});
  });
}

// The scale at which bytes span both ends, and zero.
Expr ByteStep(const Expr& most, const Expr& least) {
  const Expr span = Max(most, 0) - Min(least, 0);
  return Select(Equal(span, 0), 1, span) / 255;
}

// The passes that find integer arithmetic use the rest.

Expr WithOtherSign(const Expr& byte) {
  return Cast(IsSigned(byte.dtype()) ? DType::kU8 : DType::kI8, Xor(Cast(DType::kU8, byte), 128));
}

Expr CentredByte(const Expr& byte, const Expr& zero) {
  return Cast(DType::kI16, byte) - Cast(DType::kI16, zero);
}

ValueRef DefineAddProduct(Invocation& op) {
  return op.Elementwise(3, 0, [](const Exprs& e) { return Fma(e[1], e[2], e[0]); });
}

ValueRef DefineIntegerSum(Invocation& op) {
  const AxisSet axes = op.Axes(RankOf(op.Input(0)));
  Definition node = op.Define(1);
  return node.Finish(ReduceAlong(op.Input(0)->shape, axes, Reducer::kSum, [&](const Exprs& at) {
    return Cast(DType::kI32, node.input(0)(at));
  }));
}

// How many steps make a bias. NaN if that is not whole, or too many to add to the deepest sum.
Expr WholeSteps(const Expr& bias, const Expr& step) {
  constexpr double kMost = 1 << 23;
  const Expr count = Round(bias / step);
  return Select(And(Equal(count * step, bias), Less(Abs(count), kMost)), count, NAN);
}

constexpr Primitive kPrimitives[] = {
    {"dequantize", DefineDequantize},
    {"centre", [](Invocation& op) { return ops::Centre(op.graph, op.Input(0), ZeroOf(op, 1)); }},
    {"quantize", DefineQuantize},
    {"byte_step", OfTwo<ByteStep>},
    {"flip_sign", Abrupt<WithOtherSign>},
    {"centre_bytes", OfTwo<CentredByte>},
    {"add_product", DefineAddProduct},
    {"integer_sum", DefineIntegerSum},
    {"whole_steps", OfTwo<WholeSteps>},
};

constexpr Operator kOperators[] = {
    {"QuantizeLinear", QuantizeLinear},
    {"DequantizeLinear", DequantizeLinear},
    {"DynamicQuantizeLinear", DynamicQuantizeLinear},
};

}  // namespace

bool ops::IsAbsent(const ValueRef& zero) {
  return !zero || (zero->constant && std::ranges::all_of(zero->constant->bytes(),
                                                         [](char byte) { return byte == 0; }));
}

ValueRef ops::Dequantize(GraphBuilder& graph, const Quantized& x) {
  return FromIntegers(graph, "dequantize", x, [](const Expr& centred, const Exprs& elements) {
    return Cast(elements[1].dtype(), centred) * elements[1];
  });
}

ValueRef ops::Centre(GraphBuilder& graph, const ValueRef& integers, const ValueRef& zero) {
  return FromIntegers(graph, "centre", {integers, nullptr, zero},
                      [](const Expr& centred, const Exprs&) { return centred; });
}

ValueRef ops::ToIntegers(GraphBuilder& graph, const ValueRef& x, const ValueRef& zero) {
  const ValueRef plain = AsPlain(graph, zero);
  ExpectIntegers(plain, "a zero point");
  return Invoke(graph, "quantize", {x, plain}, {{"to", zero->dtype}});
}

ValueRef ops::Quantize(GraphBuilder& graph, const ValueRef& x, const ValueRef& scale,
                       const ValueRef& zero) {
  return ToIntegers(graph, Div(graph, x, scale), zero);
}

ValueRef ops::AlongAxis(GraphBuilder& graph, const ValueRef& parameter, const ValueRef& x,
                        int64_t axis) {
  if (!parameter) return nullptr;
  if (IsInteger(Product(parameter->shape), 1)) return Reshape(graph, parameter, {});
  const int along = NormalizeAxis(axis, RankOf(x));
  const Expr size = x->shape[along];
  return Reshape(graph, Conform(graph, parameter, {size}, kParameter),
                 With(Shape(RankOf(x) - along, 1), 0, size));
}

std::span<const Primitive> QuantizationPrimitives() { return kPrimitives; }
std::span<const Operator> QuantizationOperators() { return kOperators; }

}  // namespace tunesmith
