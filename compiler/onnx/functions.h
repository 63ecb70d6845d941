#pragma once

#include <onnx/onnx_pb.h>

#include <map>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

namespace tunesmith {

// A model's local function, with its body in the form of a graph.
struct Function {
  onnx::GraphProto body;
  std::optional<int64_t> opset;  // Otherwise that of its caller.
  std::vector<onnx::AttributeProto> defaults;
};

class Functions {
 public:
  // Takes the functions out of `model`.
  explicit Functions(onnx::ModelProto& model);

  // The function that a node calls. Null if it calls none, or one of ONNX's own operators that is
  // built in. In any other domain, the model's word on what a name means comes before ours.
  Function* Find(const onnx::NodeProto& node);

 private:
  std::map<std::tuple<std::string, std::string, std::string>, Function> by_domain_name_overload_;
};

}  // namespace tunesmith
