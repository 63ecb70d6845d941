#include "compiler/onnx/survey.h"

#include <algorithm>

#include "compiler/graph/refusals.h"
#include "compiler/onnx/functions.h"
#include "compiler/onnx/model_file.h"
#include "compiler/onnx/opsets.h"
#include "support/error.h"
#include "support/text.h"

namespace tunesmith {
namespace {

constexpr char kWithoutZipMap[] =
    "\n  ZipMap only turns scores into dictionaries: give skl2onnx options={\"zipmap\": False}";

class Surveyor {
 public:
  Surveyor(const onnx::ModelProto& model, Functions& functions)
      : model_(model), functions_(functions) {}

  void Visit(const onnx::GraphProto& graph, std::optional<int64_t> opset, int depth) {
    if (depth > kMaxNesting) {
      Refuse(
          "the model nests graphs and functions past the limit of {} levels, or a function calls "
          "itself",
          kMaxNesting);
    }
    for (const onnx::NodeProto& node : graph.node()) {
      if (++nodes_ > kMaxNodes) RefuseSoManyNodes();
      if (const Function* function = functions_.Find(node)) {
        Visit(function->body, function->opset ? function->opset : opset, depth + 1);
      } else if (BuiltInOperator(node) != nullptr) {
        if (!unknown_opset_) {
          unknown_opset_ = IsOnnxDomain(node.domain()) ? WhyUndefined(node.op_type(), opset)
                                                       : WhyUndefined(node, model_);
        }
      } else {
        ++unsupported_[IsOnnxDomain(node.domain()) ? node.op_type()
                                                   : node.domain() + "." + node.op_type()];
      }
      for (const onnx::AttributeProto& attribute : node.attribute()) {
        if (attribute.has_g()) Visit(attribute.g(), opset, depth + 1);
      }
    }
  }

  std::optional<std::string> Finish() const {
    if (unknown_opset_)
      Refuse("{}{}", *unknown_opset_, unsupported_.empty() ? "" : "\n" + ListUnsupported());
    return unsupported_.empty() ? std::nullopt : std::optional(ListUnsupported());
  }

 private:
  // Several share a line, so that even a long list is seen whole.
  std::string ListUnsupported() const {
    constexpr size_t kWidth = 96;
    std::vector<std::string> lines;
    for (const auto& [name, count] : unsupported_) {
      const std::string item = fmt::format("{} ({})", Printable(name), Count(count, "node"));
      if (lines.empty() || lines.back().size() + item.size() > kWidth) {
        lines.push_back(item);
      } else {
        lines.back() += ", " + item;
      }
    }
    return fmt::format(
        "the model uses {}:\n  {}{}", Count(std::ssize(unsupported_), "unsupported operator"),
        Join(lines, ",\n  "), unsupported_.contains("ai.onnx.ml.ZipMap") ? kWithoutZipMap : "");
  }

  const onnx::ModelProto& model_;
  Functions& functions_;
  int64_t nodes_ = 0;
  std::map<std::string, int> unsupported_;
  std::optional<std::string> unknown_opset_;
};

}  // namespace

std::optional<std::string> Survey(const onnx::ModelProto& model, Functions& functions) {
  Surveyor surveyor(model, functions);
  surveyor.Visit(model.graph(), OpsetAmong(model.opset_import()), 0);
  return surveyor.Finish();
}

void RefuseSoManyNodes() {
  RefuseUnsupported(
      "the model has more than the limit of {} nodes, with its functions and loops expanded",
      kMaxNodes);
}

}  // namespace tunesmith
