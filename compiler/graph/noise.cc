#include "compiler/graph/noise.h"

#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "compiler/expr/rounding.h"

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

double AfterNode(const Node& node, const NumericsOfNode& numerics, double noise) {
  if (node.Is("noise")) return INFINITY;
  for (const Stage& stage : node.stages()) {
    for (const DType dtype : TypesRoundedInto(stage.value))
      noise = AfterRounding(noise, std::ldexp(kRangeOverRms, -BitsOf(dtype)));
  }
  // Another engine may round the result of each layer that has 16-bit operands.
  for (const auto& [dtype, digit] : {std::pair(DType::kF16, 0x1p-11), {DType::kBF16, 0x1p-8}}) {
    if (std::ranges::count(node.inputs, dtype, &Value::dtype) > 0) noise = std::hypot(noise, digit);
  }
  // TF32 rounds both factors as a float16 would.
  if (node.Is<kind::Compute>() && numerics(node).may_use_tf32) noise = std::hypot(noise, 0x1p-10);
  return noise;
}

// Follows the noisiest path to each value.
std::vector<double> Follow(const Graph& graph, const NumericsOfNode& numerics, double at_inputs) {
  std::unordered_map<const Value*, double> noises;
  for (const Port& input : graph.inputs) noises[input.value.get()] = at_inputs;
  for (const Node& node : graph.nodes) {
    double before = 0;
    for (const ValueRef& input : node.inputs)
      before = std::max(before, noises[OwnerOf(input).get()]);
    double after = AfterNode(node, numerics, before);
    for (const Graph& body : node.bodies()) {
      for (const double noise : Follow(body, numerics, before)) after = std::max(after, noise);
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

std::vector<double> NoiseOfOutputs(const Graph& graph, const NumericsOfNode& numerics) {
  return Follow(graph, numerics, 0);
}

}  // namespace tunesmith
