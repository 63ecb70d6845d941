#include "compiler/onnx/open_size_list.h"

#include <algorithm>
#include <cctype>
#include <cmath>

#include "compiler/expr/size.h"

namespace tunesmith {
namespace {

// Keys show it, and it is in capitals so that no other variable has it.
std::string VariableName(std::string_view name, const OpenSizes& earlier) {
  constexpr size_t kLongest = 32;
  std::string text;
  for (const unsigned char c : name.substr(0, kLongest))
    text += std::isalnum(c) != 0 ? static_cast<char>(std::toupper(c)) : '_';
  if (text.empty() || std::isupper(text[0]) == 0 ||
      !std::holds_alternative<std::string>(ToLiteral(text)))
    text = "N_" + text;
  const auto has_it = [&](const OpenSize& size) { return size.size->name == text; };
  return std::ranges::any_of(earlier, has_it) ? fmt::format("{}_{}", text, earlier.size()) : text;
}

int64_t Nearest(const Dims& sizes, int64_t wanted) {
  return std::ranges::min(sizes, {}, [&](int64_t size) {
    return std::abs(std::log(static_cast<double>(size) / static_cast<double>(wanted)));
  });
}

}  // namespace

Expr OpenSizeList::Add(Dimension dimension) {
  const std::string name =
      VariableName(dimension.name.empty() ? dimension.label : dimension.name, sizes_);
  sizes_.push_back({SizeVariable(name, runtime::kMaxOpenSize), dimension.name});
  dimensions_.push_back(std::move(dimension));
  return sizes_.back().size;
}

Expr OpenSizeList::AddSum(const std::string& name, const Expr& sum) {
  if (AsInteger(sum) || sum.op() == Op::kVariable) return sum;
  sizes_.push_back({sum, name});
  dimensions_.push_back({.follows = sum});
  return sum;
}

Expr OpenSizeList::LikelyFor(int64_t number) const {
  Exprs lengths;
  for (size_t index = 0; index < sizes_.size(); ++index) {
    const Dimension& dim = dimensions_[index];
    if (dim.role == SizeRole::kLength && !dim.follows.defined() &&
        dim.name.find("encoder") == std::string::npos)
      lengths.push_back(sizes_[index].size);
  }
  const bool has_past = std::ranges::count(dimensions_, SizeRole::kPast, &Dimension::role) > 0;
  return number == 1 && has_past && lengths.size() == 1 ? lengths[0] : Expr(number);
}

OpenSizes OpenSizeList::Finish() && {
  const auto has_role = [&](SizeRole role) {
    return static_cast<size_t>(std::ranges::count(dimensions_, role, &Dimension::role));
  };
  size_t count = 1;
  for (size_t index = 0; index < sizes_.size(); ++index) {
    const Dimension& dim = dimensions_[index];
    OpenSize& size = sizes_[index];
    if (dim.follows.defined()) continue;
    size.guessed = !dim.wish;
    size.samples = dim.wish ? SamplesFor(*dim.wish)
                            : SamplesFor(dim.role, has_role(SizeRole::kBatch) == sizes_.size());
    // A model with a past mostly takes one step at a time.
    const bool steps = dim.role == SizeRole::kLength && has_role(SizeRole::kPast) > 0;
    const int64_t usual = steps ? 1 : UsualSize(dim.role);
    size.usual =
        dim.example.value_or(dim.wish && dim.wish->is_range
                                 ? std::clamp(usual, size.samples.front(), size.samples.back())
                                 : Nearest(size.samples, usual));
    count = std::max(count, size.samples.size());
  }

  OpenSizes done;
  for (size_t index = 0; index < sizes_.size(); ++index) {
    const Dimension& dim = dimensions_[index];
    OpenSize& size = sizes_[index];
    const Dims own = std::exchange(size.samples, {});
    const std::vector<Bindings> earlier = SamplesOf(done);
    for (size_t at = 0; at < count; ++at) {
      // The small go with the small, and the largest with the largest.
      size.samples.push_back(
          dim.follows.defined()
              ? *AsInteger(earlier.empty() ? dim.follows : Substitute(dim.follows, earlier[at]))
              : own[at * (own.size() - 1) / std::max<size_t>(count - 1, 1)]);
    }
    if (dim.follows.defined()) size.usual = dim.example.value_or(UsualDims({dim.follows}, done)[0]);
    size.follows = dim.follows;
    done.push_back(size);
  }
  return done;
}

std::map<std::string, int64_t> TakeRequiredSizes(const Graph& graph, OpenSizes& open) {
  std::map<std::string, int64_t> named;
  for (const Node& node : graph.nodes) {
    if (!node.Is<kind::Require>()) continue;
    for (const Expr& condition : Conjuncts(node.sizes[0])) {
      for (OpenSize& size : open) {
        if (condition.op() != Op::kEqual || !size.guessed) continue;
        const int side = Same(condition.arg(0), size.size) ? 0 : 1;
        const std::optional<int64_t> required = AsInteger(condition.arg(1 - side));
        if (!required || !Same(condition.arg(side), size.size)) continue;
        size.usual = *required;
        std::ranges::fill(size.samples, *required);
        if (!size.name.empty()) named.emplace(size.name, *required);
      }
    }
  }
  return named;
}

}  // namespace tunesmith
