#include "provider/partition/appraisal.h"

#include <onnx/onnx_pb.h>

#include <algorithm>

#include "compiler/expr/size.h"
#include "compiler/graph/facts.h"
#include "compiler/onnx/functions.h"
#include "compiler/onnx/model_file.h"
#include "compiler/onnx/node_order.h"
#include "compiler/onnx/open_size_list.h"
#include "compiler/onnx/opsets.h"
#include "compiler/onnx/survey.h"
#include "compiler/onnx/sweep.h"
#include "compiler/onnx/tensor_proto.h"
#include "compiler/ops/call.h"
#include "support/text.h"

namespace tunesmith::partition {
namespace {

using Sizes = std::map<std::string, int64_t>;

bool IsExternal(const onnx::TensorProto& tensor) {
  return tensor.data_location() == onnx::TensorProto::EXTERNAL;
}

// Takes the external weights out of the graphs within a node, which then read them from outside.
void HoistExternalWeights(onnx::NodeProto& node, std::vector<onnx::TensorProto>& hoisted) {
  for (onnx::AttributeProto& attribute : *node.mutable_attribute()) {
    if (!attribute.has_g()) continue;
    onnx::GraphProto& graph = *attribute.mutable_g();
    for (onnx::NodeProto& inner : *graph.mutable_node()) HoistExternalWeights(inner, hoisted);
    for (onnx::TensorProto& tensor : std::exchange(*graph.mutable_initializer(), {})) {
      if (!IsExternal(tensor)) {
        *graph.add_initializer() = std::move(tensor);
        continue;
      }
      // Two graphs may have weights of one name.
      onnx::NodeProto& alias = *graph.add_node();
      alias.set_op_type("Identity");
      alias.add_output(tensor.name());
      tensor.set_name(fmt::format("{} (weight {})", tensor.name(), hoisted.size()));
      alias.add_input(tensor.name());
      hoisted.push_back(std::move(tensor));
    }
  }
}

DeclaredInput Declared(const onnx::ValueInfoProto& info) {
  if (!info.type().has_tensor_type()) Refuse("it is not known to be a tensor");
  const auto& type = info.type().tensor_type();
  std::vector<DeclaredInput::Dimension> dims;
  for (const auto& dim : type.shape().dim()) {
    dims.push_back({.name = dim.dim_param()});
    if (dim.has_dim_value() && dim.dim_value() >= 0) dims.back().size = dim.dim_value();
  }
  return {info.name(), OnnxType(type.elem_type()),
          type.has_shape() ? std::optional(dims) : std::nullopt};
}

// "Det node 0: why\n  advice" becomes "why". The advice is for those who run `tune` themselves.
std::string CauseIn(std::string_view blocker, const std::string& subject) {
  if (blocker.starts_with(subject + ": ")) blocker.remove_prefix(subject.size() + 2);
  return std::string(blocker.substr(0, blocker.find('\n')));
}

class Appraiser {
 public:
  // `fixed` has sizes for dimensions that the outputs of refused nodes leave open.
  Appraiser(const onnx::ModelProto& model, const Path& path, const Sizes& fixed)
      : graph_(model.graph()),
        path_(path),
        fixed_(fixed),
        alone_(WithoutGraph(model)),
        functions_(alone_),
        builder_(built_.nodes, "") {
    for (const auto* list : {&graph_.value_info(), &graph_.output(), &graph_.input()}) {
      for (const onnx::ValueInfoProto& info : *list) declarations_[info.name()] = &info;
    }
  }

  Appraisal Run(const ShapeRequest& request) {
    for (const onnx::TensorProto& tensor : graph_.initializer())
      Attempt(tensor.name(), [&] { result_.values[tensor.name()] = ValueOf(tensor); });
    BindInputs(request);
    NodeOrders orders;
    const NodeOrder& order = orders.Of(graph_);
    result_.order = order.nodes;
    result_.nodes.resize(graph_.node_size());
    for (const int index : order.nodes) {
      for (const std::string& output : graph_.node(index).output()) {
        if (order.read.contains(output)) result_.nodes[index].makes.push_back(output);
      }
      AddNode(graph_.node(index), result_.nodes[index]);
    }
    return std::move(result_);
  }

  // The open dimensions for which the nodes take just one size.
  Sizes RequiredOfInputs() { return TakeRequiredSizes(built_, of_inputs_); }
  Sizes RequiredOfOthers() { return TakeRequiredSizes(built_, of_others_); }

 private:
  // Notes why a tensor cannot be read, if so.
  void Attempt(const std::string& tensor, const std::function<void()>& action) {
    try {
      Concerning("tensor " + Quoted(tensor), action);
    } catch (const UserError& error) {
      unusable_[tensor] = error.what();
    }
  }

  ValueRef ValueOf(onnx::TensorProto weight) {
    const Dims dims(weight.dims().begin(), weight.dims().end());
    const DType dtype = OnnxType(weight.data_type());
    builder_.NoteWeights(CheckedElementCount(dims) * SizeOf(dtype));
    if (!IsExternal(weight)) return NewConstant(TakeTensor(weight, path_));
    ValueRef value = NewValue(dtype, ToShape(dims));
    // Some operators unpack their codes, or a list of scales, as they are imported. Any will do.
    if (dtype == DType::kU8 || (IsFloat(dtype) && dims.size() == 1))
      Note(value).example = Tensor(dtype, dims);
    return value;
  }

  void BindInputs(const ShapeRequest& request) {
    std::vector<DeclaredInput> inputs;
    for (const onnx::ValueInfoProto& info : graph_.input()) {
      if (result_.values.contains(info.name())) continue;
      Attempt(info.name(), [&] {
        const DeclaredInput input = Declared(info);
        if (!input.shape && !request.by_input.contains(input.name)) Refuse("its rank is not known");
        inputs.push_back(input);
      });
    }
    const BoundShapes bound = BindShapes(inputs, request);
    for (size_t index = 0; index < inputs.size(); ++index)
      result_.values[inputs[index].name] = NewValue(inputs[index].dtype, bound.shapes[index]);
    of_inputs_ = bound.open;
    for (const OpenSize& open : bound.open) {
      if (!open.name.empty()) named_sizes_.emplace(open.name, open.size);
    }
    for (const auto& [name, wish] : request.by_dimension) {
      if (!wish.is_open()) named_sizes_.emplace(name, wish.sizes[0]);
    }
    result_.samples = SamplesOf(bound.open);
    if (result_.samples.empty()) result_.samples.emplace_back();
  }

  void AddNode(const onnx::NodeProto& proto, Appraisal::Node& node) {
    const size_t first = built_.nodes.size();
    try {
      Import(proto, node);
    } catch (const UserError& error) {
      if (error.status() != Status::kRefused) throw;
      node.refusal = CauseIn(error.what(), DescribeNode(alone_.graph(), 0));
      built_.nodes.resize(first);
      for (const std::string& output : node.makes)
        Attempt(output, [&] { result_.values[output] = StandIn(output, node); });
    }
    for (const Node& built : std::span(built_.nodes).subspan(first)) {
      if (built.Is<kind::Size>()) AddToSamples(built.found[0], built.sizes[0]);
      Weigh(built, node);
    }
  }

  // Sweeps a graph that has only this node.
  void Import(const onnx::NodeProto& proto, Appraisal::Node& node) {
    onnx::GraphProto& graph = *alone_.mutable_graph();
    graph.Clear();
    *graph.add_node() = proto;
    NodeOrders orders;
    for (const std::string_view name : orders.Of(graph).foreign) node.reads.emplace_back(name);
    if (const std::optional<std::string> unsupported = Survey(alone_, functions_))
      Refuse("Tunesmith lacks {}",
             Join(Split(unsupported->substr(unsupported->find('\n')), "\n "), " "));

    Values inputs;
    for (const std::string& name : node.reads) {
      if (unusable_.contains(name)) Refuse("{}", unusable_.at(name));
      if (!result_.values.contains(name)) Refuse("tensor {} is missing", Quoted(name));
      graph.add_input()->set_name(name);
      inputs.push_back(result_.values.at(name));
    }
    std::vector<onnx::TensorProto> hoisted;
    HoistExternalWeights(*graph.mutable_node(0), hoisted);
    for (const onnx::TensorProto& weight : hoisted) {
      graph.add_input()->set_name(weight.name());
      inputs.push_back(ValueOf(weight));
    }
    for (const std::string& name : node.makes) graph.add_output()->set_name(name);

    SweepSource source{graph, functions_, path_, OpsetAmong(alone_.opset_import())};
    const Swept swept = Sweep(source, builder_, inputs);
    if (!swept.blockers.empty()) Refuse("{}", swept.blockers[0]);
    if (!swept.inputs_to_fix.empty()) Refuse("it needs a number that large weights decide");
    for (size_t index = 0; index < node.makes.size(); ++index)
      result_.values[node.makes[index]] = swept.outputs[index];
  }

  // For an output of a node that the other engine runs.
  ValueRef StandIn(const std::string& name, const Appraisal::Node& node) {
    if (!declarations_.contains(name)) Refuse("its type is not known");
    const DeclaredInput declared = Declared(*declarations_.at(name));
    if (!declared.shape) Refuse("its rank is not known");
    const auto first = result_.values.find(node.reads.empty() ? "" : node.reads[0]);
    const Shape like =
        first != result_.values.end() && first->second ? first->second->shape : Shape();

    Shape shape;
    for (const auto& [size, dimension] : *declared.shape) {
      const std::string label = fmt::format("{}[{}]", name, shape.size());
      if (size || fixed_.contains(label)) {
        shape.emplace_back(size ? *size : fixed_.at(label));
      } else if (named_sizes_.contains(dimension)) {
        shape.push_back(named_sizes_.at(dimension));
      } else {
        const Expr open = builder_.NewSize(runtime::kMaxOpenSize);
        of_others_.push_back({.size = open, .name = label, .guessed = true});
        // Most operators keep their first input's sizes. If this one does not, only speed is lost.
        if (like.size() == declared.shape->size()) AddToSamples(open, like[shape.size()]);
        shape.push_back(open);
      }
    }
    return NewValue(declared.dtype, shape);
  }

  void AddToSamples(const Expr& variable, const Expr& value) {
    for (Bindings& sample : result_.samples)
      sample.emplace_back(variable, Substitute(value, sample));
  }

  void Weigh(const Node& built, Appraisal::Node& node) const {
    for (const Stage& stage : built.stages())
      node.work += result_.CountOf(ExtentsOf(stage.spatial + stage.reduced));
    node.is_random |=
        built.Is<kind::Routine>() && built.As<kind::Routine>().routine == runtime::Routine::kNoise;
    for (const Graph& body : built.bodies()) {
      for (const Node& inner : body.nodes) Weigh(inner, node);
    }
  }

  const onnx::GraphProto& graph_;
  const Path& path_;
  const Sizes& fixed_;
  std::map<std::string, const onnx::ValueInfoProto*> declarations_;
  onnx::ModelProto alone_;  // Holds one node at a time.
  Functions functions_;
  Graph built_;
  GraphBuilder builder_;
  OpenSizes of_inputs_;
  OpenSizes of_others_;
  std::map<std::string, Expr> named_sizes_;
  std::map<std::string, std::string> unusable_;  // Why, by the tensor's name.
  Appraisal result_;
};

}  // namespace

double Appraisal::CountOf(const Shape& shape) const {
  return PointsIn(AxesOver(Substitute(shape, samples.back()), "i"));
}

Appraisal Appraise(const onnx::ModelProto& model, const Path& path, ShapeRequest request) {
  // As in a whole import, a size that is fixed in all but name is fixed, and may settle others.
  for (Sizes fixed;;) {
    Appraiser appraiser(model, path, fixed);
    Appraisal appraisal = appraiser.Run(request);
    const size_t known = fixed.size() + request.by_dimension.size();
    fixed.merge(appraiser.RequiredOfOthers());
    for (const auto& [name, size] : appraiser.RequiredOfInputs())
      request.by_dimension.emplace(name, SizeWish{{size}});
    if (fixed.size() + request.by_dimension.size() == known) return appraisal;
  }
}

onnx::ModelProto WithoutGraph(const onnx::ModelProto& model) {
  onnx::ModelProto header;
  header.set_ir_version(model.ir_version());
  *header.mutable_opset_import() = model.opset_import();
  *header.mutable_functions() = model.functions();
  return header;
}

}  // namespace tunesmith::partition
