#include "compiler/onnx/import.h"

#include <set>

#include "compiler/onnx/functions.h"
#include "compiler/onnx/model_file.h"
#include "compiler/onnx/survey.h"
#include "compiler/onnx/sweep.h"
#include "compiler/ops/call.h"
#include "compiler/ops/shape_rules.h"
#include "support/text.h"

namespace tunesmith {
namespace {

// A larger input is data, whatever it is used for.
constexpr int64_t kMaxFixedElements = 64;

void ExpectTensorType(const onnx::TypeProto& type) {
  if (type.has_tensor_type()) return;
  Refuse("it is {}, and a library takes and gives only tensors",
         type.has_sequence_type() ? "a sequence"
                                  : (type.has_optional_type() ? "an optional" : "no dense tensor"));
}

DeclaredInput Declare(const onnx::ValueInfoProto& info) {
  ExpectTensorType(info.type());
  const auto& type = info.type().tensor_type();
  DeclaredInput input{info.name(), OnnxType(type.elem_type())};
  if (!type.has_shape()) return input;
  input.shape.emplace();
  for (const auto& dim : type.shape().dim()) {
    const bool fixed = dim.has_dim_value() && dim.dim_value() >= 0;
    input.shape->push_back(
        {fixed ? std::optional(dim.dim_value()) : std::nullopt, dim.dim_param()});
  }
  return input;
}

// A model as far as it can be read without shapes, and what stands in its way so far.
class Importer {
 public:
  explicit Importer(const Path& path)
      : path_(path), proto_(ReadModelFile(path)), functions_(proto_) {
    if (std::optional<std::string> unsupported = Survey(proto_.graph(), functions_))
      blockers_.push_back(std::move(*unsupported));
    std::set<std::string_view> weights;
    for (const onnx::TensorProto& tensor : proto_.graph().initializer())
      weights.insert(tensor.name());
    bool declared = true;
    for (const auto& info : proto_.graph().input()) {
      if (weights.contains(info.name())) continue;
      declared &=
          Attempt("input " + Quoted(info.name()), [&] { inputs_.push_back(Declare(info)); });
    }
    if (!declared) RefuseIfBlocked();
  }

  void RefuseIfBlocked() const {
    if (!blockers_.empty()) Refuse("{}", Join(blockers_, "\n"));
  }

  void CheckOutputTypes() {
    for (const auto& info : proto_.graph().output()) {
      if (info.type().value_case() == onnx::TypeProto::VALUE_NOT_SET) continue;
      Attempt("output " + Quoted(info.name()), [&] {
        ExpectTensorType(info.type());
        if (const int code = info.type().tensor_type().elem_type(); code != 0) OnnxType(code);
      });
    }
  }

  ImportedModel Run(const ShapeRequest& request) && {
    Values inputs;
    int64_t opset = 0;
    try {
      opset = OpsetOf(proto_);
      inputs = AddInputs(request);
    } catch (const UserError&) {
      RefuseIfBlocked();  // No flag would help.
      throw;
    }
    GraphBuilder builder(model_.graph.nodes, "");
    const Values outputs =
        Sweep({*proto_.mutable_graph(), functions_, path_, opset}, builder, inputs, blockers_);
    CheckOutputTypes();
    RefuseIfBlocked();
    for (int index = 0; index < outputs.size(); ++index) {
      const std::string& name = proto_.graph().output(index).name();
      Attempt("output " + Quoted(name), [&] { ExpectTensor(outputs[index], "it"); });
      model_.graph.outputs.push_back({name, outputs[index]});
    }
    RefuseIfBlocked();
    return std::move(model_);
  }

 private:
  bool Attempt(const std::string& thing, const std::function<void()>& action) {
    try {
      Concerning(thing, action);
      return true;
    } catch (const UserError& error) {
      blockers_.emplace_back(error.what());
      return false;
    }
  }

  Values AddInputs(const ShapeRequest& request) {
    std::vector<Dims> shapes = BindShapes(inputs_, request);
    model_.batched_inputs = FindBatchedInputs(inputs_, shapes);
    Values values;
    for (size_t i = 0; i < inputs_.size(); ++i) {
      Concerning("input " + Quoted(inputs_[i].name), [&] { CheckedElementCount(shapes[i]); });
      if (model_.batched_inputs[i]) model_.samples = std::exchange(shapes[i][0], 1);
      const ValueRef& value = values.emplace_back(NewValue(inputs_[i].dtype, ToShape(shapes[i])));
      model_.graph.inputs.push_back({inputs_[i].name, value});
      const Tensor* file = request.files ? &(*request.files)[i] : nullptr;
      if (file != nullptr && file->size() <= kMaxFixedElements && !model_.batched_inputs[i]) {
        value->example = file->dtype() == value->dtype
                             ? *file
                             : Tensor::Of(value->dtype, file->dims(), file->ToVector<double>());
      }
    }
    return values;
  }

  const Path& path_;
  onnx::ModelProto proto_;
  Functions functions_;
  std::vector<DeclaredInput> inputs_;
  std::vector<std::string> blockers_;
  ImportedModel model_;
};

}  // namespace

ImportedModel ImportModel(const Path& path, const ShapeRequest& request) {
  return Importer(path).Run(request);
}

void RefuseIfUnsupported(const Path& path) {
  Importer importer(path);
  importer.CheckOutputTypes();
  importer.RefuseIfBlocked();
}

}  // namespace tunesmith
