// Fourier transforms, as products with a constant matrix, and the windows that go with them.

#include <cmath>
#include <numbers>

#include "compiler/graph/refusals.h"
#include "compiler/ops/operators.h"
#include "compiler/ops/shared.h"

namespace tunesmith {
namespace {

constexpr int64_t kMaxLength = 4096;
constexpr double kTurn = 2 * std::numbers::pi;

int64_t OneInteger(Call& call, size_t index) {
  const Dims values = call.IntegerInput(index);
  if (values.size() != 1) Refuse("input {} must have one element", index);
  return values[0];
}

struct Transform {
  int64_t length;
  bool inverse = false;
  bool onesided = false;  // The spectrum is that of a real signal, and only its first half is kept.

  // [the parts of `count` inputs, the parts of the outputs]
  Tensor Matrix(DType dtype, int64_t count, int64_t parts, const Dims& output) const {
    std::vector<double> entries;
    for (int64_t from = 0; from < count; ++from) {
      const bool mirrored = inverse && onesided && from > 0 && 2 * from < length;
      const double scale = (mirrored ? 2 : 1) / static_cast<double>(inverse ? length : 1);
      for (int64_t part = 0; part < parts; ++part) {
        for (int64_t to = 0; to < output[0]; ++to) {
          // An imaginary part is a quarter of a turn ahead.
          const double turns = static_cast<double>(from * to % length) /
                                   static_cast<double>(inverse ? length : -length) +
                               0.25 * static_cast<double>(part);
          entries.push_back(scale * std::cos(kTurn * turns));
          if (output[1] == 2) entries.push_back(scale * std::sin(kTurn * turns));
        }
      }
    }
    return Tensor::Of(dtype, {count * parts, output[0] * output[1]}, entries);
  }

  // Along the last axis but one. The last has the real part, and may have the imaginary one.
  ValueRef Of(GraphBuilder& graph, const ValueRef& x) const {
    const int axis = RankOf(x) - 2;
    const int64_t parts = Fixed(x->shape.back());
    if (parts != 1 && parts != 2)
      Refuse("the last axis of {} must have 1 or 2 parts", ToString(x->shape));
    if (length < 1) Refuse("its length is {}, and must be at least 1", length);
    if (length > kMaxLength)
      RefuseUnsupported("its length is {}, and must be from 1 to {}", length, kMaxLength);
    const int64_t bins = onesided ? length / 2 + 1 : length;
    const int64_t count = std::min(Fixed(x->shape[axis]), inverse ? bins : length);
    const Dims output = {inverse ? length : bins, inverse && onesided ? 1 : 2};
    graph.NoteFolding(count * parts * output[0] * output[1] * SizeOf(x->dtype));
    const ValueRef rows = ops::Reshape(graph, ops::Part(graph, x, axis, 0, count),
                                       Spliced(x->shape, axis, 2, {count * parts}));
    return ops::Reshape(
        graph, ops::MatMul(graph, rows, NewConstant(Matrix(x->dtype, count, parts, output))),
        Spliced(x->shape, axis, 2, ToShape(output)));
  }
};

Values Dft(Call& call) {
  const ValueRef x = call.FloatInput(0);
  ExpectRankAtLeast(x, 2);
  const int last = RankOf(x) - 2;
  const int axis = NormalizeAxis(
      call.opset < 20 ? call.Int("axis", 1) : (call.OptionalInput(2) ? OneInteger(call, 2) : -2),
      RankOf(x));
  if (axis > last) Refuse("its axis is that of the real and imaginary parts");
  Transform transform{Fixed(x->shape[axis]), call.Flag("inverse"), call.Flag("onesided")};
  if (transform.inverse && transform.onesided) transform.length = 2 * (transform.length - 1);
  if (call.OptionalInput(1)) transform.length = OneInteger(call, 1);
  return {ops::MoveAxis(
      call.graph, transform.Of(call.graph, ops::MoveAxis(call.graph, x, axis, last)), last, axis)};
}

Values Stft(Call& call) {
  GraphBuilder& graph = call.graph;
  ValueRef x = call.FloatInput(0);
  if (RankOf(x) == 2) x = ops::InsertAxis(graph, x, 2);  // As PyTorch exports a real signal.
  ExpectRank(x, 3);
  const ValueRef window = call.OptionalInput(2);
  const int64_t step = OneInteger(call, 1);
  const int64_t length = call.OptionalInput(3)
                             ? OneInteger(call, 3)
                             : Fixed(window ? Product(window->shape) : x->shape[1]);
  if (step < 1 || step > INT32_MAX || length < 1)
    Refuse("its frames have a length of {} and a step of {}", length, step);
  graph.Require(LessEqual(length, x->shape[1]), "a frame of {} does not fit in a signal of {}",
                {length, x->shape[1]});
  const Shape shape =
      Spliced(x->shape, 1, 1, {graph.Dimension((x->shape[1] - length) / step + 1), length});
  ValueRef frames = ops::View(graph, "frames", {{"step", step}}, x, shape, [&](const Exprs& at) {
    return Exprs{at[0], at[1] * step + at[2], at[3]};
  });
  if (window)
    frames =
        ops::Mul(graph, frames,
                 ops::InsertAxis(graph, ops::Conform(graph, window, {length}, "the window"), 1));
  return {Transform{length, false, call.Flag("onesided", true)}.Of(graph, frames)};
}

// a - b cos(x) + c cos(2 x)
Values CosineWindow(Call& call, double a, double b, double c) {
  const int64_t size = CheckedElementCount({OneInteger(call, 0)});
  const auto period = static_cast<double>(call.Flag("periodic", true) ? size : size - 1);
  call.graph.NoteFolding(size * SizeOf(DType::kF64));
  std::vector<double> values;
  for (int64_t i = 0; i < size; ++i) {
    const double angle = kTurn * static_cast<double>(i) / period;
    values.push_back(a - b * std::cos(angle) + c * std::cos(2 * angle));
  }
  return {ops::Convert(call.graph, NewConstant(Tensor::Of(DType::kF64, {size}, values)),
                       OnnxType(call.Int("output_datatype", 1)))};
}

Values HammingWindow(Call& call) {
  if (call.opset < 29) return CosineWindow(call, 25.0 / 46, 21.0 / 46, 0);
  return CosineWindow(call, call.Float("alpha", 0.54F), call.Float("beta", 0.46F), 0);
}

constexpr Operator kOperators[] = {
    {"DFT", Dft, "`dft_length` is fixed and at most 4,096. `axis` is fixed."},
    {"STFT", Stft, "`frame_length` is fixed and at most 4,096. `frame_step` is fixed."},
    {"HannWindow", [](Call& c) { return CosineWindow(c, 0.5, 0.5, 0); }, "`size` is fixed."},
    {"HammingWindow", HammingWindow, "`size` is fixed."},
    {"BlackmanWindow", [](Call& c) { return CosineWindow(c, 0.42, 0.5, 0.08); },
     "`size` is fixed."},
};

}  // namespace

std::span<const Operator> SignalOperators() { return kOperators; }

}  // namespace tunesmith
