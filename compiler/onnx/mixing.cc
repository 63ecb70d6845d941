// Follows the samples through the stages, so it needs no rule for each operator. A stage keeps them
// apart if one of its loops runs over them, and does nothing but choose each operand's sample.

#include "compiler/onnx/mixing.h"

#include <algorithm>
#include <ranges>
#include <unordered_map>
#include <unordered_set>

#include "compiler/expr/size.h"
#include "compiler/ops/shape_rules.h"
#include "support/text.h"

namespace tunesmith {
namespace {

// Where a tensor has the samples: position i along `axis` belongs to sample i / run % samples.
// A tensor that has no such place is the same for any samples, and for any number of them.
struct Place {
  int axis;
  Expr run;

  bool operator==(const Place& other) const {
    return axis == other.axis && SameSize(run, other.run);
  }
};

// How many elements in a row belong to one sample.
Expr ElementsInRun(const Place& place, const Shape& shape) {
  return place.run * Product(Sublist(shape, place.axis + 1));
}

std::optional<Expr> Quotient(const Expr& a, const Expr& b) {
  return SameSize(a, b) ? 1 : ExactQuotient(a, b);
}

class Tracker {
 public:
  explicit Tracker(const Expr& samples) : samples_(samples) {}

  std::optional<std::string> Run(const Graph& graph, const std::vector<bool>& batched_inputs) {
    for (size_t index = 0; index < graph.inputs.size(); ++index) {
      if (batched_inputs[index]) places_[graph.inputs[index].value] = {0, 1};
    }
    Follow(graph);
    for (const auto& [name, value] : graph.outputs) {
      if (mixed_at_.contains(value.get())) return mixed_at_.at(value.get());
      const std::optional<Place> place = PlaceOf(value);
      if (place && !SameSize(ElementsInRun(*place, value->shape) * samples_, Product(value->shape)))
        return "output " + Quoted(name);
    }
    return std::nullopt;
  }

  SampleAxes FoundAxes() const {
    SampleAxes axes;
    for (const auto& [value, place] : places_) axes[value] = place.axis;
    return axes;
  }

 private:
  std::optional<Place> PlaceOf(const ValueRef& value) const {
    return places_.contains(value) ? std::optional(places_.at(value)) : std::nullopt;
  }

  bool HasSamples(const Values& values) const {
    return std::ranges::any_of(values, [&](const ValueRef& v) { return places_.contains(v); });
  }

  // Whether any of `list` depends on the number of samples, or on a size that mixes them.
  bool Counts(const Exprs& list) const {
    return std::ranges::any_of(list, [&](const Expr& e) { return e.defined() && Counts(e); });
  }

  bool Counts(const Expr& e) const {
    return std::ranges::any_of(FindAll(e, Op::kVariable), [&](const Expr& size) {
      return size.get() == samples_.get() || mixed_at_.contains(size.get());
    });
  }

  // Mixing is harmless until it reaches an output. A check of all indices at once never does.
  void Follow(const Graph& graph) {
    for (const Node& node : graph.nodes) {
      const Exprs sizes = SizesUsedBy(node);
      std::optional<std::string> origin;
      const auto inherit = [&](const void* source) {
        if (!origin && mixed_at_.contains(source)) origin = mixed_at_.at(source);
      };
      for (const ValueRef& input : node.inputs) inherit(input.get());
      for (const Expr& size : sizes) inherit(size.get());
      if (!origin && !HasSamples(node.inputs) && !Counts(sizes)) continue;

      if (!origin && !KeepsApart(node)) origin = node.origin;
      if (origin) {
        for (const ValueRef& output : node.outputs) mixed_at_[output.get()] = *origin;
      }
      if (origin || node.bodies().empty()) {
        for (const Expr& size : node.found) mixed_at_[size.get()] = origin.value_or(node.origin);
      }
    }
  }

  // Each of these gives the outputs their places, if it returns true.
  bool KeepsApart(const Node& node) {
    if (node.Is<kind::Reshape>()) return ThroughReshape(node.inputs[0], node.output());
    if (node.Is<kind::Routine>()) return ThroughRoutine(node);
    if (!node.bodies().empty()) return ThroughBodies(node);
    if (node.Is("element_offsets")) return ThroughOffsets(node);
    const Values operands = OperandsOf(node);
    return node.Is<kind::Compute>() && std::ranges::all_of(node.stages(), [&](const Stage& stage) {
             return ThroughStage(stage, operands);
           });
  }

  // A tensor may be written in parts, or by either of two branches.
  bool Put(const ValueRef& value, const Place& place) {
    return places_.try_emplace(value, place).first->second == place;
  }

  // For a tensor that is made of no sample, but with a part for each.
  std::optional<Place> PlaceIn(const Shape& shape) const {
    for (int axis = 0; axis < shape.size(); ++axis) {
      const std::optional<Expr> run = Quotient(shape[axis], samples_);
      if (Counts(shape[axis]) && run && !Counts(With(shape, axis, *run))) return Place{axis, *run};
    }
    return std::nullopt;
  }

  bool ThroughStage(const Stage& stage, const Values& operands) {
    const Exprs loops = VariablesOf(stage.spatial);
    const Shape extents = ExtentsOf(stage.spatial);
    const auto position_of = [](const Expr& variable, const Exprs& list) {
      return static_cast<int>(std::ranges::find(list, variable.get(), &Expr::get) - list.begin());
    };

    std::optional<Place> loop = PlaceIn(extents);
    bool reads_samples = false;
    bool alike = true;
    const Stage rest = RewriteReads(stage, [&](const Expr& read) {
      const ValueRef& operand = operands[SourceOf(read)];
      const std::optional<Place> place = PlaceOf(operand);
      if (!place) return read;
      const Place own{position_of(read.arg(place->axis), loops), place->run};
      if (!std::exchange(reads_samples, true)) loop = own;
      alike = alike && own == loop && own.axis < loops.size() &&
              SameSize(extents[own.axis], operand->shape[place->axis]);
      return WithArgs(read, With(read.args(), place->axis, 0));
    });
    const ValueRef& output = operands[stage.operand];
    if (!alike) return false;
    if (!loop)
      return !Counts(
          Concatenate({extents, stage.at, ExtentsOf(stage.reduced), {stage.term, stage.value}}));

    const Expr& sample = loops[loop->axis];
    const int axis = position_of(sample, stage.at);
    if (axis == stage.at.size() || !SameSize(output->shape[axis], extents[loop->axis]))
      return false;
    const Exprs others = Concatenate({With(extents, loop->axis, 0),
                                      With(stage.at, axis, 0),
                                      ExtentsOf(stage.reduced),
                                      With(output->shape, axis, 0),
                                      {rest.term, rest.value}});
    const auto tells_apart = [&](const Expr& e) { return e.defined() && DependsOn(e, sample); };
    return !Counts(others) && std::ranges::none_of(others, tells_apart) &&
           Put(output, {axis, loop->run});
  }

  bool ThroughReshape(const ValueRef& input, const ValueRef& output) {
    const std::optional<Place> place = PlaceOf(input);
    for (int axis = 0; place && axis < RankOf(output); ++axis) {
      const std::optional<Expr> run =
          Quotient(ElementsInRun(*place, input->shape), Product(Sublist(output->shape, axis + 1)));
      const std::optional<Expr> rounds =
          run ? Quotient(output->shape[axis], *run * samples_) : std::nullopt;
      if (rounds && !Counts(With(output->shape, axis, *rounds))) return Put(output, {axis, *run});
    }
    return false;
  }

  // Those of ScatterElements stay within their samples, unless it scatters along that very axis.
  bool ThroughOffsets(const Node& node) {
    const std::optional<Place> place = PlaceOf(node.inputs[0]);
    const Stage stage =
        RewriteReads(node.stages()[0], [](const Expr& read) { return Cast(read.dtype(), 0); });
    if (!place || !DependsOn(stage.value, stage.at[place->axis])) return false;
    offsets_within_samples_.insert(node.output());
    return Put(node.output(), *place);
  }

  // See runtime/routines.h for their sizes.
  bool ThroughRoutine(const Node& node) {
    using enum runtime::Routine;
    if (node.outputs.empty()) return false;
    const Shape& shape = node.output()->shape;
    const std::optional<Place> place =
        node.inputs.empty() ? PlaceIn(shape) : PlaceOf(node.inputs[0]);
    if (!place) return false;
    const auto apart_from = [&](const Expr& length, const Expr& inner) {
      const Expr run = ElementsInRun(*place, node.inputs[0]->shape);
      return Quotient(run, length * inner) || Quotient(inner, run * samples_);
    };
    bool apart = false;
    switch (node.As<kind::Routine>().routine) {
      case kIndices:
      case kTopK: apart = apart_from(node.sizes[1], 1) && !Counts(Sublist(node.sizes, 1)); break;
      case kCumulate: apart = apart_from(node.sizes[1], node.sizes[2]); break;
      case kRemainder: apart = PlaceOf(node.inputs[1]) == place; break;
      case kScatter:
        apart = offsets_within_samples_.contains(node.inputs[1]) &&
                std::ranges::all_of(node.inputs, [&](const ValueRef& input) {
                  return PlaceOf(input) == place &&
                         SameSize(input->shape[place->axis], shape[place->axis]);
                });
        break;
      case kNoise: apart = true; break;
      default: break;
    }
    return apart && Put(node.output(), *place);
  }

  bool ThroughBodies(const Node& node) {
    if (Counts(node.sizes)) return false;
    const bool loops = node.Is<kind::Loop>();
    for (const Graph& body : node.bodies()) {
      for (size_t index = 0; index < node.inputs.size(); ++index) {
        if (const auto place = PlaceOf(node.inputs[index])) Put(body.inputs[index].value, *place);
      }
      Follow(body);
      if (Counts(Exprs{body.proceed})) return false;
    }
    for (int index = 0; index < node.outputs.size(); ++index) {
      Values sources;
      for (const Graph& body : node.bodies()) sources.push_back(body.outputs[index].value);
      if (index < node.carried()) sources.push_back(node.inputs[index]);
      const int stacked = loops && index >= node.carried() ? 1 : 0;
      const ValueRef& output = node.outputs[index];
      const std::optional<Place> place = PlaceOf(sources[0]);
      for (const ValueRef& source : sources) {
        if (mixed_at_.contains(source.get()) || PlaceOf(source) != place) return false;
        if (place && !SameSize(source->shape[place->axis], output->shape[place->axis + stacked]))
          return false;
      }
      if (place) Put(output, {place->axis + stacked, place->run});
    }
    return true;
  }

  Expr samples_;
  std::unordered_map<ValueRef, Place> places_;
  std::unordered_set<ValueRef> offsets_within_samples_;
  std::unordered_map<const void*, std::string> mixed_at_;  // By the tensor, or the size variable.
};

// Whether a vector is sure to be 0, 1, 2 and so on.
bool CountsUp(const Graph& graph, const ValueRef& vector) {
  if (vector->constant) {
    return std::ranges::equal(vector->constant->ToVector<int64_t>(),
                              std::views::iota(int64_t{0}, vector->constant->size()));
  }
  return std::ranges::any_of(graph.nodes, [&](const Node& node) {
    return node.Is("positions") && node.output() == vector;
  });
}

}  // namespace

Tracked TrackSamples(const Graph& graph, const std::vector<bool>& batched_inputs,
                     const Expr& samples) {
  Tracker tracker(samples);
  return {tracker.Run(graph, batched_inputs), tracker.FoundAxes()};
}

Graph WithoutItemLookups(Graph graph) {
  constexpr int kItems = 1;  // Among the inputs, which follow the output among the operands.
  ForEachGraph(graph, [](Graph& part) {
    for (Node& node : part.nodes) {
      if (!node.Is("sample") || !CountsUp(part, node.inputs[kItems])) continue;
      Stage& stage = node.compute().stages[0];
      stage = RewriteReads(stage, [](const Expr& read) {
        return SourceOf(read) == 1 + kItems ? read.arg(0) : read;
      });
      node.inputs[kItems] = node.inputs[0];  // Unread, and only keeps the others' numbers.
    }
  });
  return graph;
}

}  // namespace tunesmith
