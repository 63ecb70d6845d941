#include "compiler/onnx/sweep.h"

#include <algorithm>

#include "compiler/graph/facts.h"
#include "compiler/onnx/functions.h"
#include "compiler/onnx/model_file.h"
#include "compiler/onnx/node_order.h"
#include "compiler/onnx/sparse_tensors.h"
#include "compiler/onnx/survey.h"
#include "compiler/onnx/tensor_proto.h"
#include "compiler/ops/call.h"
#include "compiler/ops/domains.h"
#include "compiler/ops/lessons.h"
#include "support/interrupt.h"
#include "support/text.h"

namespace tunesmith {
namespace {

constexpr size_t kMaxBlockers = 12;

// Thrown at a node that has been accounted for, or depends on one that has.
struct Blocked {};

// What the nodes of the model, or of one call of a function, have in common.
struct Frame {
  std::optional<int64_t> opset;  // The survey has made sure of one where an operator needs it.
  Attributes attributes;         // Of the call.
};

// The names of one graph.
struct Scope {
  Scope(onnx::GraphProto& proto, const Frame& in_frame, const Scope* around, Lessons& learnt)
      : graph(proto), frame(in_frame), outer(around), lessons(learnt) {
    for (onnx::TensorProto& tensor : *proto.mutable_initializer())
      initializers[tensor.name()] = &tensor;
  }

  // Leaves any further inputs missing.
  void Bind(const Values& arguments) {
    auto next = arguments.begin();
    for (const auto& input : graph.input()) {
      if (!initializers.contains(input.name()))
        values[input.name()] = next == arguments.end() ? nullptr : *next++;
    }
  }

  onnx::GraphProto& graph;
  const Frame& frame;
  const Scope* outer;
  Lessons& lessons;
  std::unordered_map<std::string_view, onnx::TensorProto*> initializers;
  std::unordered_map<std::string_view, ValueRef> values;  // Null for an optional that is empty.
  std::unordered_set<std::string_view> blocked;
};

class Sweeper {
 public:
  explicit Sweeper(SweepSource& source) : source_(source) {}

  Swept Run(GraphBuilder& builder, const Values& inputs) && {
    const Frame frame{source_.opset};
    Lessons lessons;
    Scope scope(source_.graph, frame, nullptr, lessons);
    scope.Bind(inputs);
    builder.NoteWeights(0);  // So that the limit on folding holds for a model with none.
    for (const int index : orders_.Of(scope.graph).nodes) {
      try {
        AddNode(builder, scope, index);
        continue;
      } catch (const Blocked&) {
      } catch (const UserError& error) {
        if (error.status() != Status::kRefused) throw;
        swept_.blockers.emplace_back(error.what());
        swept_.misfits |= dynamic_cast<const Unsupported*>(&error) == nullptr;
        if (swept_.blockers.size() == kMaxBlockers || nodes_ > kMaxNodes) break;
      }
      const auto& outputs = scope.graph.node(index).output();
      scope.blocked.insert(outputs.begin(), outputs.end());
    }
    if (swept_.blockers.empty() && scope.blocked.empty()) swept_.outputs = Outputs(builder, scope);
    return std::move(swept_);
  }

 private:
  // A tensor may be read several times, but its data can be taken only once.
  const ValueRef& ConstantOf(GraphBuilder& builder, onnx::TensorProto& proto) try {
    ValueRef& constant = constants_[&proto];
    if (!constant) {
      if (!source_.weights.contains(&proto))
        source_.weights.emplace(&proto, TakeTensor(proto, source_.path));
      constant = NewConstant(source_.weights.at(&proto));
      builder.NoteWeights(std::ssize(constant->constant->bytes()));
    }
    return constant;
  } catch (const UserError& error) {
    if (error.status() != Status::kRefused) throw;
    throw Unsupported(error.what());
  }

  ValueRef Find(GraphBuilder& builder, const Scope& innermost, const std::string& name) {
    if (name.empty()) return nullptr;
    for (const Scope* scope = &innermost; scope != nullptr; scope = scope->outer) {
      if (const auto found = scope->values.find(name); found != scope->values.end())
        return found->second;
      if (const auto found = scope->initializers.find(name); found != scope->initializers.end()) {
        return Concerning("tensor " + Quoted(name),
                          [&] { return ConstantOf(builder, *found->second); });
      }
      if (scope->blocked.contains(name)) throw Blocked();
    }
    RefuseUnsupported("it reads tensor {}, which is missing from the model", Quoted(name));
  }

  Values Outputs(GraphBuilder& builder, const Scope& scope) {
    Values outputs;
    for (const auto& output : scope.graph.output()) {
      outputs.push_back(Concerning("output " + Quoted(output.name()),
                                   [&] { return Find(builder, scope, output.name()); }));
    }
    return outputs;
  }

  // Builds a graph that lies within a node, or a function's body.
  Values Inline(GraphBuilder& builder, Scope scope, const Values& arguments) {
    // Graphs that are passed to functions can nest deeper than the survey sees.
    if (depth_ > kMaxNesting)
      RefuseUnsupported("it is nested past the limit of {} levels", kMaxNesting);
    const std::unique_ptr<int, void (*)(int*)> leave(&++depth_, [](int* depth) { --*depth; });
    const std::string origin = builder.origin;
    scope.Bind(arguments);
    for (const int index : orders_.Of(scope.graph).nodes) AddNode(builder, scope, index);
    builder.origin = origin;
    return Outputs(builder, scope);
  }

  Subgraph ToSubgraph(onnx::GraphProto& graph, const Scope& outer) {
    const auto on_sequences = [](const onnx::NodeProto& node) {
      return node.op_type().starts_with("Sequence");
    };
    Scope empty(graph, outer.frame, &outer, outer.lessons.within[&graph]);
    empty.Bind({});
    return {empty.values.size(), static_cast<size_t>(graph.output_size()),
            std::ranges::any_of(graph.node(), on_sequences),
            [this, empty](GraphBuilder& builder, const Values& arguments) {
              return Inline(builder, empty, arguments);
            },
            &empty.lessons};
  }

  Attribute Convert(GraphBuilder& builder, const Scope& scope, onnx::AttributeProto& attribute) {
    const auto list = []<typename T>(T, const auto& field) {
      return std::vector<T>(field.begin(), field.end());
    };
    switch (attribute.type()) {
      case onnx::AttributeProto::INT: return attribute.i();
      case onnx::AttributeProto::FLOAT: return attribute.f();
      case onnx::AttributeProto::STRING: return attribute.s();
      case onnx::AttributeProto::INTS: return list(int64_t(), attribute.ints());
      case onnx::AttributeProto::FLOATS: return list(float(), attribute.floats());
      case onnx::AttributeProto::STRINGS: return list(std::string(), attribute.strings());
      case onnx::AttributeProto::TENSOR:
        return *ConstantOf(builder, *attribute.mutable_t())->constant;
      case onnx::AttributeProto::SPARSE_TENSOR:
        return Densify(builder, attribute.sparse_tensor(), source_.path);
      case onnx::AttributeProto::GRAPH: return ToSubgraph(*attribute.mutable_g(), scope);
      default: return {};
    }
  }

  Attributes AttributesOf(GraphBuilder& builder, const Scope& scope, onnx::NodeProto& node) {
    Attributes attributes;
    for (onnx::AttributeProto& attribute : *node.mutable_attribute()) {
      if (attribute.ref_attr_name().empty()) {
        attributes.emplace(attribute.name(), Convert(builder, scope, attribute));
      } else if (scope.frame.attributes.contains(attribute.ref_attr_name())) {
        attributes.emplace(attribute.name(), scope.frame.attributes.at(attribute.ref_attr_name()));
      }
    }
    return attributes;
  }

  Values CallFunction(GraphBuilder& builder, const Scope& caller, Function& function,
                      const Values& inputs, Attributes attributes, Lessons& lessons) {
    if (inputs.size() > function.body.input_size())
      RefuseUnsupported("it has more inputs than its function");
    for (onnx::AttributeProto& usual : function.defaults) {
      if (usual.type() == onnx::AttributeProto::GRAPH)
        RefuseUnsupported("a graph as a default attribute is not supported");
      attributes.emplace(usual.name(), Convert(builder, caller, usual));
    }
    const Frame frame{function.opset ? function.opset : caller.frame.opset, std::move(attributes)};
    return Inline(builder, Scope(function.body, frame, nullptr, lessons), inputs);
  }

  Values Apply(const Operator& op, const onnx::NodeProto& node, Call call) {
    call.named_outputs = node.output_size() - std::ranges::count(node.output(), "");
    swept_.reads_shapes |= op.name == "Shape" || op.name == "Size";
    try {
      if (op.name == "Squeeze")  // Without axes, the sizes decide its rank.
        swept_.reads_shapes |= call.Integers("axes", 13, 1).value_or(Dims()).empty();
      Values outputs = call.Apply(op);
      if (!IsOnnxDomain(node.domain())) call.RefuseUnreadInputs();
      return outputs;
    } catch (const NotConstant& error) {
      const Values sources = call.graph.SourcesOf(error.tensors, error.sizes).value_or(Values());
      const auto has_example = [](const ValueRef& source) {
        return FactsOf(source).example.has_value();
      };
      if (sources.empty() || !std::ranges::all_of(sources, has_example)) {
        RefuseUnsupported(
            "{}\n  if only small inputs of the model decide that, and no loop computes it, "
            "fix their values with --inputs DIR",
            error.what());
      }
      std::ranges::copy(sources, std::back_inserter(swept_.inputs_to_fix));
      throw Blocked();
    }
  }

  void Define(GraphBuilder& builder, Scope& scope, onnx::NodeProto& node) {
    if (++nodes_ > kMaxNodes) RefuseSoManyNodes();
    Function* function = source_.functions.Find(node);
    const Operator* known = BuiltInOperator(node);
    if (function == nullptr && known == nullptr) throw Blocked();  // The survey has listed it.
    Values inputs;
    for (const std::string& name : node.input()) inputs.push_back(Find(builder, scope, name));
    std::vector<bool> wanted;
    for (const std::string& name : node.output())
      wanted.push_back(orders_.Of(scope.graph).read.contains(name));
    Attributes attributes = AttributesOf(builder, scope, node);

    const Values outputs =
        function != nullptr
            ? CallFunction(builder, scope, *function, inputs, std::move(attributes),
                           scope.lessons.within[&node])
            : Apply(*known, node,
                    {builder,
                     IsOnnxDomain(node.domain()) ? scope.frame.opset.value() : kOpsetOfOtherDomains,
                     std::move(inputs), wanted, std::move(attributes)});
    for (int index = 0; index < node.output_size(); ++index) {
      if (!wanted[index]) continue;
      if (index >= outputs.size()) RefuseUnsupported("its output {} is not supported", index);
      scope.values[node.output(index)] = outputs[index];
    }
  }

  void AddNode(GraphBuilder& builder, Scope& scope, int index) {
    ThrowIfInterrupted();
    const std::string origin = builder.origin = DescribeNode(scope.graph, index);
    Concerning(origin, [&] { Define(builder, scope, *scope.graph.mutable_node(index)); });
  }

  SweepSource& source_;
  Swept swept_;
  NodeOrders orders_;
  std::unordered_map<const onnx::TensorProto*, ValueRef> constants_;
  int64_t nodes_ = 0;
  int depth_ = 0;
};

}  // namespace

Swept Sweep(SweepSource& source, GraphBuilder& builder, const Values& inputs) {
  return Sweeper(source).Run(builder, inputs);
}

}  // namespace tunesmith
