#include "compiler/graph/builder.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>
#include <unordered_set>

#include "compiler/expr/size.h"
#include "compiler/graph/facts.h"
#include "compiler/graph/folding.h"
#include "compiler/graph/refusals.h"
#include "compiler/workload/evaluate.h"
#include "support/text.h"

namespace tunesmith {
namespace {

constexpr int64_t kFoldingAllowance = int64_t{1} << 30;
constexpr int64_t kFoldedBytesPerWeightByte = 32;

// `write` gives the text of a size that is not constant.
std::string Fill(std::string_view message, const std::vector<Shown>& shown,
                 const std::function<std::string(const Expr&)>& write) {
  std::string text;
  for (const Shown& item : shown) {
    std::vector<std::string> parts;
    for (const Expr& size : item.sizes)
      parts.push_back(AsInteger(size) ? ToString(size) : write(size));
    const size_t gap = message.find("{}");
    text += message.substr(0, gap);
    text += item.is_list ? "[" + Join(parts, ", ") + "]" : parts[0];
    message.remove_prefix(gap + 2);
  }
  return text.append(message);
}

// Follows tensors and sizes back to what they are computed of.
struct Trace {
  void Need(const Values& tensors, const Exprs& sizes) {
    for (const ValueRef& tensor : tensors) {
      if (!tensor->constant) unmade.insert(tensor);
    }
    for (const Expr& size : sizes) {
      for (const Expr& variable : FindAll(size, Op::kVariable)) unfound.insert(variable.get());
    }
  }

  void Through(const std::vector<Node>& nodes) {
    for (const Node& node : std::views::reverse(nodes)) {
      if (node.Is<kind::If>()) {
        ThroughIf(node);
        continue;
      }
      size_t made = 0;
      for (const ValueRef& output : node.outputs) made += unmade.erase(output);
      for (const Expr& size : node.found) made += unfound.erase(size.get());
      if (made > 0) Need(node.inputs, SizesUsedBy(node));
    }
  }

  // What only its other outputs depend on is left out.
  void ThroughIf(const Node& node) {
    std::vector<size_t> needed;
    for (size_t index = 0; index < node.outputs.size(); ++index) {
      size_t made = unmade.erase(node.outputs[index]);
      for (const Expr& size : node.found) {
        const auto is_it = [&](const Expr& dim) { return dim.get() == size.get(); };
        if (std::ranges::any_of(node.outputs[index]->shape, is_it))
          made += unfound.erase(size.get());
      }
      if (made > 0) needed.push_back(index);
    }
    if (needed.empty()) return;
    Need({}, node.sizes);
    for (const Graph& body : node.bodies()) {
      for (const size_t index : needed)
        Need({body.outputs[index].value}, body.outputs[index].value->shape);
      Through(body.nodes);
      for (size_t index = 0; index < body.inputs.size(); ++index) {
        if (unmade.erase(body.inputs[index].value) > 0) Need({node.inputs[index]}, {});
      }
    }
  }

  std::unordered_set<ValueRef> unmade;
  std::unordered_set<const ExprNode*> unfound;
};

}  // namespace

GraphBuilder::GraphBuilder(std::vector<Node>& nodes, std::string first_origin, std::string prefix)
    : origin(std::move(first_origin)),
      nodes_(nodes),
      shared_(std::make_shared<Shared>(Shared{std::move(prefix)})) {}

GraphBuilder::GraphBuilder(std::vector<Node>& nodes, GraphBuilder& outer)
    : origin(outer.origin), nodes_(nodes), outer_(&outer), shared_(outer.shared_) {}

ValueRef GraphBuilder::Add(Node node) {
  ValueRef output = node.output();
  if (!folds) {
    Append(std::move(node));
    return output;
  }
  if (CanFold(node)) {
    if (node.Is<kind::Compute>())
      NoteFolding(*AsInteger(Product(output->shape)) * SizeOf(output->dtype));
    return NewConstant(Fold(node));
  }
  Exprs elements = KnownElements(node);
  const auto is_constant = [](const Expr& e) { return e.defined() && e.op() == Op::kConstant; };
  if (!elements.empty() && std::ranges::all_of(elements, is_constant)) {
    return NewConstant(TensorOf(output->dtype, *AsDims(output->shape), elements));
  }
  if (!elements.empty()) Note(output).elements = std::move(elements);
  // Each slice or window mentions the size before it several times, so a chain would explode.
  for (Expr& dim : output->shape) {
    if (!IsShort(dim)) dim = Named(dim);
  }
  output->strides = RowMajorStrides(output->shape);
  Append(std::move(node));
  return output;
}

void GraphBuilder::Append(Node node) {
  if (node.origin.empty()) node.origin = origin;
  nodes_.push_back(std::move(node));
}

void GraphBuilder::NoteFolding(int64_t bytes) {
  if (!shared_->weight_bytes) return;
  const int64_t limit = kFoldingAllowance + kFoldedBytesPerWeightByte * *shared_->weight_bytes;
  if (shared_->folded_bytes + bytes > limit) {
    RefuseUnsupported(
        "folding constants would allocate {} bytes, and the limit is {}: 1 GiB plus {} times the "
        "weights",
        shared_->folded_bytes + bytes, limit, kFoldedBytesPerWeightByte);
  }
  shared_->folded_bytes += bytes;
}

void GraphBuilder::NoteWeights(int64_t bytes) {
  shared_->weight_bytes = shared_->weight_bytes.value_or(0) + bytes;
}

Expr GraphBuilder::NewSize(const Expr& most) {
  return SizeVariable(NewInteger()->name, std::min(RangeOf(most).max, kMaxElements));
}

Expr GraphBuilder::NewInteger() {
  return Variable(shared_->prefix + std::to_string(shared_->sizes++));
}

Expr GraphBuilder::Element(const ValueRef& tensor, int64_t position) {
  const bool truth = tensor->dtype == DType::kBool;
  if (const Expr known = KnownElement(tensor, position); known.defined()) {
    return Canonical(AsSize(truth ? known : Cast(DType::kI64, known)).value());
  }
  // The node keeps the tensor alive, so its address tells it apart.
  const Expr read = Once(fmt::format("{}[{}]", fmt::ptr(tensor.get()), position), [&] {
    Expr found = truth ? NewSize(1) : NewInteger();
    Append({.kind = kind::Routine{runtime::Routine::kReadSize},
            .operations = {OperationOn(1, "read_size")},
            .inputs = {tensor},
            .sizes = {position, SizeOf(tensor->dtype), IsSigned(tensor->dtype)},
            .found = {found}});
    return found;
  });
  return truth ? Equal(read, 1) : read;
}

Expr GraphBuilder::Dimension(const Expr& size) {
  const Expr dim = Canonical(size);
  Require(LessEqual(0, dim), "it makes a negative dimension: {}", {dim});
  Require(LessEqual(dim, kMaxElements),
          "it makes a dimension of {}, past the limit of 2^40 elements", {dim});
  return IsShort(dim) && RangeOf(dim).min >= -kMaxElements ? dim : Named(dim);
}

void GraphBuilder::Require(const Expr& condition, std::string_view message,
                           const std::vector<Shown>& shown) {
  const Expr settled = Canonical(condition);
  if (IsInteger(settled, 1)) return;
  if (IsInteger(settled, 0)) Refuse("{}", Fill(message, shown, [](const Expr&) { return "?"; }));
  Once("require " + ToString(settled), [&] {
    Exprs sizes = {settled};
    const std::string text = Fill(message, shown, [&](const Expr& size) {
      sizes.push_back(size);
      return std::string(1, runtime::kNumberMark);
    });
    Append({.kind = kind::Require{text}, .operations = {{"require"}}, .sizes = sizes});
    return settled;
  });
}

std::optional<Values> GraphBuilder::SourcesOf(const Values& tensors, const Exprs& sizes) const {
  Trace trace;
  trace.Need(tensors, sizes);
  for (const GraphBuilder* builder = this; builder != nullptr; builder = builder->outer_)
    trace.Through(builder->nodes_);
  if (!trace.unfound.empty()) return std::nullopt;
  return Values(trace.unmade.begin(), trace.unmade.end());
}

Expr GraphBuilder::Once(const std::string& text, const std::function<Expr()>& make) {
  for (const GraphBuilder* builder = this; builder != nullptr; builder = builder->outer_) {
    if (const auto found = builder->made_.find(text); found != builder->made_.end())
      return found->second;
  }
  return made_[text] = make();
}

Expr GraphBuilder::Named(const Expr& dimension) {
  return Once(ToString(dimension), [&] {
    Expr name = NewSize(dimension);
    Append({.kind = kind::Size{}, .operations = {{"size"}}, .sizes = {dimension}, .found = {name}});
    return name;
  });
}

}  // namespace tunesmith
