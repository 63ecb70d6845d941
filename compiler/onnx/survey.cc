#include "compiler/onnx/survey.h"

#include <algorithm>

#include "compiler/onnx/functions.h"
#include "compiler/onnx/model_file.h"
#include "support/error.h"
#include "support/text.h"

namespace tunesmith {
namespace {

class Surveyor {
 public:
  explicit Surveyor(Functions& functions) : functions_(functions) {}

  void Visit(const onnx::GraphProto& graph, int depth) {
    if (depth > kMaxNesting) {
      Refuse(
          "the model nests graphs and functions past the limit of {} levels, or a function calls "
          "itself",
          kMaxNesting);
    }
    for (const onnx::NodeProto& node : graph.node()) {
      if (++nodes_ > kMaxNodes) RefuseSoManyNodes();
      if (const Function* function = functions_.Find(node)) {
        Visit(function->body, depth + 1);
      } else if (BuiltInOperator(node) == nullptr) {
        ++unsupported_[IsOnnxDomain(node.domain()) ? node.op_type()
                                                   : node.domain() + "." + node.op_type()];
      }
      for (const onnx::AttributeProto& attribute : node.attribute()) {
        if (attribute.has_g()) Visit(attribute.g(), depth + 1);
      }
    }
  }

  std::optional<std::string> Report() const {
    if (unsupported_.empty()) return std::nullopt;
    std::string text =
        fmt::format("the model uses {}:", Count(std::ssize(unsupported_), "unsupported operator"));
    for (const auto& [name, count] : unsupported_)
      text += fmt::format("\n  {} ({})", Printable(name), Count(count, "node"));
    return text;
  }

 private:
  Functions& functions_;
  int64_t nodes_ = 0;
  std::map<std::string, int> unsupported_;
};

}  // namespace

std::optional<std::string> Survey(const onnx::GraphProto& graph, Functions& functions) {
  Surveyor surveyor(functions);
  surveyor.Visit(graph, 0);
  return surveyor.Report();
}

void RefuseSoManyNodes() {
  Refuse("the model has more than the limit of {} nodes, with its functions and loops expanded",
         kMaxNodes);
}

}  // namespace tunesmith
