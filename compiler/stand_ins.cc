#include "compiler/stand_ins.h"

#include <algorithm>
#include <cmath>
#include <span>
#include <unordered_map>

#include "compiler/expr/size.h"

namespace tunesmith {
namespace {

// A loop that waits for a condition on the real data may wait for ever on other data.
constexpr int64_t kMostIterations = 1000;

// Towards zero, so nothing overflows or leaves a range. The likes of 0.5, 3 and 6 stay as they are.
double Roughly(double value) {
  int exponent = 0;
  const double fraction = std::frexp(value, &exponent);
  return std::ldexp(std::trunc(8 * fraction) / 8, exponent);
}

void DrawIntegers(const Tensor& real, Tensor& drawn, uint64_t seed) {
  const auto bound = [](double value) {
    return std::abs(value) <= 0x1p20 ? value : Roughly(std::clamp(value, -0x1p62, 0x1p62));
  };
  WithStorageType(real.dtype(), [&]<typename T>(T) {
    if constexpr (!kIsReal<T>) {
      const auto* elements = reinterpret_cast<const T*>(real.data());
      const auto [least, most] = std::minmax_element(elements, elements + real.size());
      FillRandomly(real.dtype(), drawn.data(), drawn.size(), bound(static_cast<double>(*least)),
                   bound(static_cast<double>(*most)), seed);
    }
  });
}

std::vector<double> SampleOf(const Tensor& real) {
  constexpr int64_t kEnough = 4096;
  std::vector<double> sample;
  WithStorageType(real.dtype(), [&]<typename T>(T) {
    for (int64_t index = 0; index < real.size(); index += (real.size() / kEnough) | 1)
      sample.push_back(static_cast<double>(reinterpret_cast<const T*>(real.data())[index]));
  });
  return sample;
}

// `terms` is the length of the sums that it is a factor in, or zero.
void DrawFloats(const Tensor& real, double terms, Tensor& drawn, uint64_t seed) {
  constexpr double kHuge = 1e4;  // In a mask, as much stands for infinity.
  const auto fill = [&](double low, double high) {
    FillRandomly(real.dtype(), drawn.data(), drawn.size(), low, high, seed);
  };
  std::vector<double> sample = SampleOf(real);
  if (std::ranges::count(sample, sample[0]) == sample.size() && std::isfinite(sample[0]))
    return fill(Roughly(sample[0]), Roughly(sample[0]));
  if (real.size() == 1) {  // A bound or a fill, and no weight.
    const double special = std::isnan(sample[0]) ? NAN : sample[0];
    drawn = Tensor::Of<double>(real.dtype(), real.dims(), {special});
    return;
  }

  std::erase_if(sample, [](double value) { return !(std::abs(value) < kHuge); });
  if (sample.empty()) sample = {1};
  const auto [least, most] = std::ranges::minmax(sample);
  if (least == 0 && most == 0) return;
  double squares = 0;
  for (const double value : sample) squares += value * value;
  double size = Roughly(std::sqrt(squares / static_cast<double>(sample.size())));
  // Trained weights may be large where they cancel. Random ones would grow from layer to layer.
  if (terms > 0) size = std::min(size, least < 0 && most > 0 ? std::sqrt(2 / terms) : 1 / terms);
  size = std::max(size, real.dtype() == DType::kF16 ? 0x1p-13 : 0x1p-20);
  if (least >= 0) return fill(0.5 * size, 1.5 * size);
  if (most <= 0) return fill(-1.5 * size, -0.5 * size);

  // None is near zero, where products turn denormal and slow.
  fill(-size, size);
  WithStorageType(real.dtype(), [&]<typename T>(T) {
    for (T& element : std::span(reinterpret_cast<T*>(drawn.data()), drawn.size())) {
      const auto value = static_cast<double>(element);
      element = static_cast<T>(value + std::copysign(size / 2, value));
    }
  });
}

// The length of the longest sum that each input is a factor in.
std::vector<double> TermsOf(const Node& node) {
  std::vector<double> terms(node.inputs.size());
  for (const Stage& stage : node.stages()) {
    if (stage.reducer != Reducer::kSum || stage.term.op() != Op::kMul) continue;
    for (const Expr& factor : stage.term.args()) {
      const Expr& read = Unwidened(factor);
      if (read.op() != Op::kRead || SourceOf(read) > terms.size()) continue;
      terms[SourceOf(read) - 1] = std::max(terms[SourceOf(read) - 1], PointsIn(stage.reduced));
    }
  }
  return terms;
}

class Replacer {
 public:
  Replacer(const Model& model, const std::optional<std::vector<Tensor>>& inputs, uint64_t seed)
      : result_{model, SomeInputs(model.graph.inputs.size())}, seed_(seed) {
    for (size_t index = 0; inputs && index < inputs->size(); ++index)
      KeepIfFixed(index, (*inputs)[index]);
  }

  StandIn Run() && {
    ForEachGraph(result_.model.graph, [&](Graph& graph) {
      for (Node& node : graph.nodes) {
        const std::vector<double> terms = TermsOf(node);
        for (size_t index = 0; index < terms.size(); ++index)
          node.inputs[index] = Replaced(node.inputs[index], terms[index]);
        if (node.Is<kind::Loop>() && !IsInteger(Canonical(node.bodies()[0].proceed), 1))
          node.sizes[0] = Min(node.sizes[0], kMostIterations);
      }
      for (Port& output : graph.outputs) output.value = Replaced(output.value, 0);
    });
    return std::move(result_);
  }

 private:
  // The importer checks a fixed input against the very tensor that is its example. A constant of
  // the model's own is another tensor, even where it has the same bytes.
  void KeepIfFixed(size_t index, const Tensor& given) {
    const Graph& graph = result_.model.graph;
    const ValueRef& input = graph.inputs[index].value;
    const std::optional<Tensor>& example = result_.model.examples.at(index);
    if (!example) return;
    for (const Node& node : graph.nodes) {
      if (node.operations[0].name != "equal" || node.inputs[0] != input) continue;
      const ValueRef& wanted = node.inputs[1];
      if (!wanted->constant || wanted->constant->data() != example->data()) continue;
      result_.fixed_inputs[index] = given;
      values_[wanted] = wanted;
    }
  }

  ValueRef Replaced(const ValueRef& value, double terms) {
    if (!OwnerOf(value)->constant) return value;
    if (const auto known = values_.find(value); known != values_.end()) return known->second;
    auto replaced = std::make_shared<Value>(*value);
    if (value->owner) replaced->owner = Replaced(value->owner, terms);
    if (value->constant) replaced->constant = Drawn(*value->constant, terms);
    return values_[value] = replaced;
  }

  // Tensors that share their elements go on doing so, and take as much of the caches.
  Tensor Drawn(const Tensor& real, double terms) {
    auto drawn = tensors_.find(real.data());
    if (drawn == tensors_.end()) {
      drawn = tensors_.emplace(real.data(), Tensor(real.dtype(), real.dims())).first;
      if (real.size() > 0 && IsFloat(real.dtype())) {
        DrawFloats(real, terms, drawn->second, ++seed_);
      } else if (real.size() > 0) {
        DrawIntegers(real, drawn->second, ++seed_);
      }
    }
    return drawn->second.Reshaped(real.dims());
  }

  StandIn result_;
  uint64_t seed_;
  std::unordered_map<ValueRef, ValueRef> values_;
  std::unordered_map<const char*, Tensor> tensors_;
};

}  // namespace

StandIn StandInFor(const Model& model, const std::optional<std::vector<Tensor>>& inputs,
                   uint64_t seed) {
  return Replacer(model, inputs, seed).Run();
}

}  // namespace tunesmith
