#include "compiler/graph/noise.h"

#include <algorithm>
#include <cmath>
#include <unordered_map>

namespace tunesmith {
namespace {

constexpr double kFloatNoise = 1e-6;
// A calibrated range is about so many times the RMS of what it holds.
constexpr double kRangeOverRms = 8;

// A difference of `noise` puts about noise / step of the elements a whole step off. At worst the
// two roundings are independent.
double AfterRounding(double noise, double step) {
  const double added =
      std::min(std::sqrt(step * std::max(noise, kFloatNoise)), step / std::sqrt(6));
  return std::hypot(noise, added);
}

double AfterNode(const Node& node, double noise) {
  if (node.Is("noise")) return INFINITY;
  for (const Stage& stage : node.stages()) {
    for (const Expr& cast : FindAll(stage.value, Op::kCast)) {
      // See RoundInto.
      if (cast.arg(0).op() == Op::kBitcast && cast.arg(0).arg(0).op() == Op::kMin)
        noise = AfterRounding(noise, std::ldexp(kRangeOverRms, -BitsOf(cast.dtype())));
    }
  }
  // Another engine may round the result of each layer that has 16-bit operands.
  for (const auto& [dtype, digit] : {std::pair(DType::kF16, 0x1p-11), {DType::kBF16, 0x1p-8}}) {
    if (std::ranges::count(node.inputs, dtype, &Value::dtype) > 0) noise = std::hypot(noise, digit);
  }
  return noise;
}

// Follows the noisiest path to each value.
std::vector<double> Follow(const Graph& graph, double at_inputs) {
  std::unordered_map<const Value*, double> noises;
  for (const Port& input : graph.inputs) noises[input.value.get()] = at_inputs;
  for (const Node& node : graph.nodes) {
    double before = 0;
    for (const ValueRef& input : node.inputs)
      before = std::max(before, noises[OwnerOf(input).get()]);
    double after = AfterNode(node, before);
    for (const Graph& body : node.bodies()) {
      for (const double noise : Follow(body, before)) after = std::max(after, noise);
    }
    for (const ValueRef& output : node.outputs) {
      double& noise = noises[OwnerOf(output).get()];
      noise = std::max(noise, after);
    }
  }
  std::vector<double> outputs;
  for (const Port& output : graph.outputs) outputs.push_back(noises[OwnerOf(output.value).get()]);
  return outputs;
}

}  // namespace

std::vector<double> NoiseOfOutputs(const Graph& graph) { return Follow(graph, 0); }

}  // namespace tunesmith
