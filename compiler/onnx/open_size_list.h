#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "compiler/onnx/size_wish.h"
#include "compiler/open_sizes.h"

namespace tunesmith {

// Gives a model's open dimensions their variables, and then their samples.
class OpenSizeList {
 public:
  struct Dimension {
    std::string name;
    std::string label;  // What to call its variable, if it has no name.
    SizeRole role = SizeRole::kLength;
    std::optional<SizeWish> wish;
    Expr follows;                    // If given, it is likely to equal that sum of earlier ones.
    std::optional<int64_t> example;  // Its size in the user's file.
  };

  Expr Add(Dimension dimension);
  // For a dimension that is sure to be a sum of earlier ones. Returns that.
  Expr AddSum(const std::string& name, const Expr& sum);

  // In a name such as "past + 1", the 1 stands for the new tokens, if one dimension counts those.
  Expr LikelyFor(int64_t number) const;

  OpenSizes Finish() &&;

 private:
  OpenSizes sizes_;
  std::vector<Dimension> dimensions_;  // One for each of them.
};

// Where the graph takes just one size for an open dimension, as for an image's channels, makes that
// its only sample. Returns those that have a name.
std::map<std::string, int64_t> TakeRequiredSizes(const Graph& graph, OpenSizes& open);

}  // namespace tunesmith
