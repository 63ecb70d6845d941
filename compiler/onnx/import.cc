#include "compiler/onnx/import.h"

#include <algorithm>
#include <set>

#include "compiler/expr/size.h"
#include "compiler/graph/facts.h"
#include "compiler/onnx/functions.h"
#include "compiler/onnx/likeness.h"
#include "compiler/onnx/mixing.h"
#include "compiler/onnx/model_file.h"
#include "compiler/onnx/open_size_list.h"
#include "compiler/onnx/opsets.h"
#include "compiler/onnx/survey.h"
#include "compiler/onnx/sweep.h"
#include "compiler/ops/call.h"
#include "compiler/ops/shape_rules.h"
#include "support/abridge.h"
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

// The first output that one run on all the samples gives another shape than their joined runs do.
std::optional<std::string> FindOtherShape(const Graph& single, const Graph& whole,
                                          int64_t samples) {
  const auto fixed = [](const Expr& dim) { return AsInteger(dim); };
  for (size_t index = 0; index < single.outputs.size(); ++index) {
    const auto& [name, one] = single.outputs[index];
    const ValueRef& all = whole.outputs[index].value;
    // Without a leading 1 it cannot be joined, which RunPerSample reports.
    if (!one || !all || one->shape.empty() || !IsInteger(one->shape[0], 1)) continue;
    if (!std::ranges::equal(With(one->shape, 0, samples), all->shape, {}, fixed, fixed))
      return "the shape of output " + Quoted(name);
  }
  return std::nullopt;
}

// A model as far as it can be read without shapes, and what stands in its way so far.
class Importer {
 public:
  explicit Importer(const Path& path)
      : proto_(ReadModelFile(path)),
        functions_(proto_),
        source_{*proto_.mutable_graph(), functions_, path, OpsetAmong(proto_.opset_import())} {
    if (std::optional<std::string> unsupported = Survey(proto_, functions_))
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

  ImportedModel Run(ShapeRequest request) && {
    ImportedModel model;
    try {
      BindInputs(request, model);
    } catch (const UserError&) {
      RefuseIfBlocked();  // No flag would help.
      throw;
    }
    Built built = Build(model.batched_inputs, 1);
    if (samples_ > 1 && request.leading_size == LeadingSize::kUnsaid && blockers_.empty())
      ExpectOneMeaning(model, built);
    if (!built.swept.blockers.empty() && blockers_.empty()) ExpectNoCureInFixing(model, built);
    std::ranges::move(built.swept.blockers, std::back_inserter(blockers_));
    CheckOutputTypes();
    RefuseIfBlocked();
    // Such a dimension is fixed in all but name, as the size of a head often is.
    const size_t given = request.by_dimension.size();
    for (const auto& [name, size] : TakeRequiredSizes(built.graph, model.open))
      request.by_dimension.emplace(name, SizeWish{{size}});
    if (request.by_dimension.size() > given) {
      built = {};
      return std::move(*this).Run(request);
    }
    model.graph = std::move(built.graph);
    model.examples = examples_;
    for (const Port& output : model.graph.outputs)
      Attempt("output " + Quoted(output.name), [&] { ExpectTensor(output.value, "it"); });
    RefuseIfBlocked();
    return model;
  }

 private:
  struct Built {
    Graph graph;
    Swept swept;
  };

  bool Attempt(const std::string& thing, const std::function<void()>& action) {
    try {
      Concerning(thing, action);
      return true;
    } catch (const UserError& error) {
      blockers_.emplace_back(error.what());
      return false;
    }
  }

  void BindInputs(const ShapeRequest& request, ImportedModel& model) {
    BoundShapes bound = BindShapes(inputs_, request);
    shapes_ = std::move(bound.shapes);
    model.open = std::move(bound.open);
    model.batched_inputs = request.leading_size == LeadingSize::kWholeInput
                               ? std::vector<bool>(inputs_.size())
                               : FindBatchedInputs(inputs_, shapes_);
    examples_.resize(inputs_.size());
    for (size_t i = 0; i < inputs_.size(); ++i) {
      Concerning("input " + Quoted(inputs_[i].name), [&] { CheckedProduct(shapes_[i]); });
      if (model.batched_inputs[i]) {
        model.samples = shapes_[i][0];
        const OpenSize* open = FindOpenSize(model.samples, model.open);
        samples_ =
            open != nullptr ? std::max<int64_t>(open->samples.back(), 2) : Fixed(model.samples);
      }
      const Tensor* file = request.files ? &(*request.files)[i] : nullptr;
      if (file == nullptr || file->size() > kMaxFixedElements || model.batched_inputs[i] ||
          !AsDims(shapes_[i]))
        continue;
      examples_[i] = file->dtype() == inputs_[i].dtype
                         ? *file
                         : Tensor::Of(inputs_[i].dtype, file->dims(), file->ToVector<double>());
    }
  }

  // The graph with `samples` as the first dimension of the marked inputs. It is swept again for as
  // long as that shows more inputs that must be constants.
  Built Build(const std::vector<bool>& batched, const Expr& samples) {
    std::vector<bool> fixed(inputs_.size());
    for (;;) {
      Graph graph;
      GraphBuilder builder(graph.nodes, "");
      Values values;
      for (size_t i = 0; i < inputs_.size(); ++i) {
        const Shape& shape = shapes_[i];
        const ValueRef input =
            NewValue(inputs_[i].dtype, batched[i] ? With(shape, 0, samples) : shape);
        Note(input).example = examples_[i];
        graph.inputs.push_back({inputs_[i].name, input});
        builder.origin = "input " + Quoted(inputs_[i].name);
        if (fixed[i]) RequireExample(builder, input, "it");
        values.push_back(fixed[i] ? NewConstant(*examples_[i]) : input);
      }
      Swept swept = Sweep(source_, builder, values);
      for (const ValueRef& input : swept.inputs_to_fix)
        fixed.at(std::ranges::find(values, input) - values.begin()) = true;
      if (!swept.inputs_to_fix.empty()) continue;
      for (int index = 0; index < swept.outputs.size(); ++index)
        graph.outputs.push_back({proto_.graph().output(index).name(), swept.outputs[index]});
      return {std::move(graph), std::move(swept)};
    }
  }

  // Some models need a size at compile time, as for the rank after a Squeeze without axes.
  void ExpectNoCureInFixing(const ImportedModel& model, const Built& open) {
    if (model.open.empty()) return;
    OpenSizes sizes = model.open;
    TakeRequiredSizes(open.graph, sizes);
    for (Shape& shape : shapes_) shape = ToShape(UsualDims(shape, sizes));
    if (!Build(model.batched_inputs, 1).swept.blockers.empty()) return;
    const std::string& blocker = open.swept.blockers[0];
    Fail(Status::kUsage, "{}\n  the model compiles with its open sizes fixed, for example by: {}",
         blocker.substr(0, blocker.find('\n')), FlagsThatFix(open.graph.inputs, sizes));
  }

  // The node, if any, from which on one run on all the samples may differ from a run on each.
  std::optional<std::string> WhereMeaningsPart(const ImportedModel& model, const Built& single) {
    const Built whole = Build(model.batched_inputs, samples_);
    if (whole.swept.misfits) return std::nullopt;  // There is no such run.
    const bool single_builds = single.swept.blockers.empty();
    // A limit of the compiler leaves open what that run would give.
    if (!whole.swept.blockers.empty())
      return single_builds ? std::optional(whole.swept.blockers[0]) : std::nullopt;
    if (auto origin = WhereElementsPart(model, single, whole)) return origin;
    return single_builds ? FindOtherShape(single.graph, whole.graph, samples_) : std::nullopt;
  }

  std::optional<std::string> WhereElementsPart(const ImportedModel& model, const Built& single,
                                               const Built& whole) {
    // A number that is left open cannot hide in a folded constant.
    const Expr any_number = SizeVariable("samples", samples_);
    const Built open = Build(model.batched_inputs, any_number);
    std::optional<std::string> doubt;
    if (open.swept.blockers.empty()) {
      doubt = TrackSamples(WithoutItemLookups(open.graph), model.batched_inputs, any_number).mixing;
      if (!doubt) return std::nullopt;
    }
    // Not every use of an open number can be followed. With a fixed one, the graph for one sample
    // shows whether it hides anywhere.
    const Graph graph = WithoutItemLookups(whole.graph);
    const auto [mixing, axes] = TrackSamples(graph, model.batched_inputs, samples_);
    if (mixing) return doubt ? doubt : mixing;
    if (!single.swept.blockers.empty() || !(doubt || whole.swept.reads_shapes)) return doubt;
    const std::optional<std::string> difference =
        FindDifference(WithoutItemLookups(single.graph), graph, axes, samples_);
    return difference && doubt ? doubt : difference;
  }

  void ExpectOneMeaning(const ImportedModel& model, const Built& single) {
    const std::optional<std::string> origin = WhereMeaningsPart(model, single);
    if (!origin) return;
    const size_t first =
        std::ranges::find(model.batched_inputs, true) - model.batched_inputs.begin();
    Fail(Status::kUsage,
         "input {0} is given {1} where the model has a leading 1. That can mean two things, which "
         "part ways at {2}\n"
         "  for a batch, as of {1} separate runs: --per-sample\n"
         "  for one run on all {1}, as of steps in time: --whole-input",
         Quoted(inputs_[first].name), samples_, *origin);
  }

  onnx::ModelProto proto_;
  Functions functions_;
  SweepSource source_;
  std::vector<DeclaredInput> inputs_;
  std::vector<Shape> shapes_;
  int64_t samples_ = 1;  // The batch at which its meaning is judged.
  std::vector<std::optional<Tensor>> examples_;
  std::vector<std::string> blockers_;
};

[[noreturn]] void FailBriefly(const UserError& error) {
  throw UserError(error.status(), Abridged(error.what()));
}

}  // namespace

ImportedModel ImportModel(const Path& path, const ShapeRequest& request) try {
  return Importer(path).Run(request);
} catch (const UserError& error) {
  FailBriefly(error);
}

void RefuseIfUnsupported(const Path& path) try {
  Importer importer(path);
  importer.CheckOutputTypes();
  importer.RefuseIfBlocked();
} catch (const UserError& error) {
  FailBriefly(error);
}

}  // namespace tunesmith
