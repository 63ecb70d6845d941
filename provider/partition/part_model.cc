#include "provider/partition/part_model.h"

#include <onnx/onnx_pb.h>

#include <algorithm>

#include "compiler/expr/size.h"
#include "compiler/graph/facts.h"
#include "compiler/onnx/tensor_proto.h"
#include "compiler/ops/call.h"
#include "support/text.h"

namespace tunesmith::partition {
namespace {

void CollectFiles(const onnx::GraphProto& graph, std::set<std::string>& files) {
  for (const onnx::TensorProto& weight : graph.initializer()) {
    for (const auto& entry : weight.external_data()) {
      if (entry.key() == "location") files.insert(entry.value());
    }
  }
  for (const onnx::NodeProto& node : graph.node()) {
    for (const onnx::AttributeProto& attribute : node.attribute())
      CollectFiles(attribute.g(), files);
  }
}

// The elements of a tensor that holds sizes, such as a Reshape's second input. None for any other.
Exprs SizesIn(const ValueRef& value) {
  const std::optional<int64_t> count = AsInteger(Product(value->shape));
  if (value->dtype != DType::kI64 || !count || *count > 2 * kMaxRank) return {};
  Exprs sizes;
  for (int64_t position = 0; position < *count; ++position) {
    if (!sizes.emplace_back(KnownElement(value, position)).defined()) return {};
  }
  return sizes;
}

class PartWriter {
 public:
  PartWriter(const onnx::ModelProto& whole, const Appraisal& appraisal)
      : whole_(whole.graph()),
        appraisal_(appraisal),
        model_(WithoutGraph(whole)),
        graph_(*model_.mutable_graph()) {}

  PartModel Run(const Part& part) && {
    graph_.set_name("part");
    std::map<std::string, const onnx::TensorProto*> weights;
    for (const onnx::TensorProto& weight : whole_.initializer()) weights[weight.name()] = &weight;
    std::vector<std::string> lists_of_sizes;
    for (const std::string& name : part.reads) {
      if (weights.contains(name)) {
        *graph_.add_initializer() = *weights.at(name);
      } else if (SizesIn(appraisal_.values.at(name)).empty()) {
        AddInput(name);
      } else {
        lists_of_sizes.push_back(name);
      }
    }
    for (const std::string& name : lists_of_sizes) {
      if (!Rebuild(name)) AddInput(name);
    }
    for (const int index : part.nodes) *graph_.add_node() = whole_.node(index);
    for (const std::string& name : part.outputs) Declare(*graph_.add_output(), name);
    CollectFiles(graph_, result_.files);
    result_.bytes = model_.SerializeAsString();
    return std::move(result_);
  }

 private:
  // An open dimension of the part, and the first place that has it.
  struct Dimension {
    Expr size;
    std::string name;
    std::string input;
    int64_t axis;
  };

  onnx::TypeProto::Tensor& Declare(onnx::ValueInfoProto& info, const std::string& name) const {
    info.set_name(name);
    onnx::TypeProto::Tensor& type = *info.mutable_type()->mutable_tensor_type();
    type.set_elem_type(OnnxCode(appraisal_.values.at(name)->dtype));
    return type;
  }

  void AddInput(const std::string& name) {
    result_.inputs.push_back(name);
    onnx::TensorShapeProto& shape = *Declare(*graph_.add_input(), name).mutable_shape();
    for (const Expr& size : appraisal_.values.at(name)->shape) {
      if (AsInteger(size)) {
        shape.add_dim()->set_dim_value(*AsInteger(size));
        continue;
      }
      if (Find(size) == nullptr) AddDimension(size, name, shape.dim_size());
      shape.add_dim()->set_dim_param(Find(size)->name);
    }
  }

  const Dimension* Find(const Expr& size) const {
    const auto found = std::ranges::find_if(
        dimensions_, [&](const Dimension& known) { return SameSize(known.size, size); });
    return found == dimensions_.end() ? nullptr : &*found;
  }

  void AddDimension(const Expr& size, const std::string& input, int64_t axis) {
    const std::string name =
        size.op() == Op::kVariable ? size->name : fmt::format("size_{}", dimensions_.size());
    dimensions_.push_back({size, name, input, axis});
    std::set<int64_t> samples;
    for (const Bindings& sample : appraisal_.samples) {
      const int64_t value = AsInteger(Substitute(size, sample)).value_or(0);
      if (value > 0 && value <= runtime::kMaxOpenSize) samples.insert(value);
    }
    if (samples.empty()) return;
    SizeWish wish{{samples.begin(), samples.end()}};
    if (!wish.is_open()) wish = {{wish.sizes[0], wish.sizes[0]}, true};
    result_.flags.insert(result_.flags.end(), {"--dim", name + "=" + ToString(wish)});
  }

  // Exporters work out a shape once for all layers. As an input it would be data, and no kernel
  // after it could be tuned. So it is made again, of numbers and of the other inputs' dimensions.
  bool Rebuild(const std::string& name) {
    const ValueRef& value = appraisal_.values.at(name);
    const Exprs sizes = SizesIn(value);
    if (!std::ranges::all_of(sizes, [&](auto& size) { return AsInteger(size) || Find(size); }))
      return false;
    RebuiltList& list = result_.rebuilt.emplace_back(RebuiltList{name, *AsDims(value->shape)});
    std::vector<std::string> pieces;
    for (const Expr& size : sizes) {
      if (const Dimension* open = Find(size)) {
        list.sizes.push_back({open->input, open->axis});
        pieces.push_back(
            AddNode("Gather", {AddNode("Shape", {open->input}), AddList({open->axis})}));
      } else {
        list.sizes.push_back({"", *AsInteger(size)});
        pieces.push_back(AddList({*AsInteger(size)}));
      }
    }
    const std::string joined = AddNode("Concat", pieces);
    onnx::AttributeProto& axis = *graph_.mutable_node()->rbegin()->add_attribute();
    axis.set_name("axis");
    axis.set_type(onnx::AttributeProto::INT);
    axis.set_i(0);
    AddNode("Reshape", {joined, AddList(list.shape)}, name);
    return true;
  }

  std::string AddList(const Dims& numbers) {
    std::string name = fmt::format("(list {})", graph_.initializer_size());
    graph_.add_initializer()->ParseFromString(
        SerializeTensorProto(Tensor::Of(DType::kI64, {std::ssize(numbers)}, numbers), name));
    return name;
  }

  std::string AddNode(const std::string& op, const std::vector<std::string>& inputs,
                      const std::optional<std::string>& output = {}) {
    onnx::NodeProto& node = *graph_.add_node();
    node.set_op_type(op);
    for (const std::string& input : inputs) node.add_input(input);
    node.add_output(output.value_or(fmt::format("(sizes {})", graph_.node_size())));
    return node.output(0);
  }

  const onnx::GraphProto& whole_;
  const Appraisal& appraisal_;
  onnx::ModelProto model_;
  onnx::GraphProto& graph_;
  std::vector<Dimension> dimensions_;
  PartModel result_;
};

}  // namespace

PartModel ModelOf(const Part& part, const onnx::ModelProto& whole, const Appraisal& appraisal) {
  return PartWriter(whole, appraisal).Run(part);
}

}  // namespace tunesmith::partition
