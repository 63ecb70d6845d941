#include "compiler/onnx/model_file.h"

#include <onnx/onnx_pb.h>

#include <climits>

#include "compiler/onnx/sparse_tensors.h"
#include "compiler/ops/operators.h"
#include "support/text.h"

namespace tunesmith {
namespace {

struct Impostor {
  std::string_view start;
  std::string_view explanation;
};
constexpr Impostor kImpostors[] = {
    {"version https://git-lfs",
     "is a Git LFS pointer, not the model itself\n  fetch it with: git lfs pull"},
    {"PK\x03\x04",
     "is a zip archive, as PyTorch and Keras save, not an ONNX model\n  export it to ONNX first"},
    {"\x89HDF", "is an HDF5 file, as Keras saves, not an ONNX model\n  export it to ONNX first"},
    {"\x1f\x8b", "is compressed with gzip, not an ONNX model\n  unpack it first"},
    {"\177ELF", "is a compiled library or program, not an ONNX model"},
    {"SQLite format", "is a database, not an ONNX model\n  name a database with --db"},
    {"<", "is a web page or XML, not an ONNX model\n  check the download"},
};

// Each level of graphs is three of messages. This leaves the survey to name the limit.
constexpr int kMaxMessageDepth = 1000;

}  // namespace

onnx::ModelProto ReadModelFile(const Path& path) {
  const MappedFile file(path);
  const std::string_view bytes = file.bytes();
  const std::string name = Quoted(path.string());
  if (bytes.empty()) Refuse("{} is empty, not an ONNX model", name);
  for (const Impostor& impostor : kImpostors) {
    if (bytes.starts_with(impostor.start)) Refuse("{} {}", name, impostor.explanation);
  }
  if (bytes.size() > INT_MAX) {
    Refuse("{} is over the 2 GiB that an ONNX file holds\n  save it with external data", name);
  }
  const google::protobuf::LogSilencer silence;
  google::protobuf::io::CodedInputStream stream(reinterpret_cast<const uint8_t*>(bytes.data()),
                                                static_cast<int>(bytes.size()));
  stream.SetRecursionLimit(kMaxMessageDepth);
  onnx::ModelProto model;
  if (!model.ParseFromCodedStream(&stream) || !stream.ConsumedEntireMessage() ||
      !model.has_graph()) {
    Refuse("{} is not an ONNX model, or is truncated or damaged", name);
  }
  if (model.graph().output().empty()) Refuse("the model in {} has no outputs", name);
  ReplaceSparseInitializers(model);
  return model;
}

bool IsOnnxDomain(const std::string& domain) { return domain.empty() || domain == "ai.onnx"; }

const Operator* BuiltInOperator(const onnx::NodeProto& node) {
  return FindOperator(node.op_type(), IsOnnxDomain(node.domain()) ? "" : node.domain());
}

}  // namespace tunesmith
