#pragma once

#include <set>
#include <string>
#include <vector>

#include "provider/partition/parts.h"
#include "provider/partition/rebuilt_list.h"

namespace tunesmith::partition {

// A part as a model of its own. Its tensors keep their names.
struct PartModel {
  std::string bytes;
  std::vector<std::string> inputs;
  std::vector<RebuiltList> rebuilt;
  std::set<std::string> files;     // Of its external data.
  std::vector<std::string> flags;  // That make it fast for the sizes that the whole model leads to.
};

PartModel ModelOf(const Part& part, const onnx::ModelProto& whole, const Appraisal& appraisal);

}  // namespace tunesmith::partition
