#include "provider/partition/partition.h"

#include <onnx/onnx_pb.h>

#include <algorithm>

#include "compiler/onnx/model_file.h"
#include "compiler/onnx/node_order.h"

namespace tunesmith::partition {

Partition PartitionModel(const Path& path, const ShapeRequest& request) {
  const onnx::ModelProto model = ReadModelFile(path);
  const Appraisal appraisal = Appraise(model, path, request);
  const Division division = Divide(model.graph(), appraisal);
  Partition partition;
  for (const Part& part : division.parts)
    partition.parts.emplace_back(part, ModelOf(part, model, appraisal));
  for (const auto& [index, reason] : division.left)
    partition.left.push_back({index, DescribeNode(model.graph(), index), reason});
  std::ranges::stable_partition(partition.left, [&](const LeftNode& node) {
    return appraisal.nodes[node.index].refusal.has_value();
  });
  return partition;
}

}  // namespace tunesmith::partition
