#include <algorithm>
#include <unordered_map>

#include "compiler/graph/extract.h"
#include "support/text.h"

namespace tunesmith {
namespace {

class Printer {
 public:
  void Print(const Graph& graph, const std::string& indent) {
    for (const Port& input : graph.inputs) {
      text_ += fmt::format("{}input {} {}: {}\n", indent, Quoted(input.name), Name(input.value),
                           ToString(TypeOf(*input.value)));
    }
    for (const Node& node : graph.nodes) {
      const std::string inputs = Names(node.inputs, node.sizes);
      const bool in_place = std::ranges::any_of(
          node.outputs, [](const ValueRef& output) { return output->extends != nullptr; });
      text_ += fmt::format("{}{} <- {}: {}{}  # {}\n", indent, Names(node.outputs, node.found),
                           inputs, ToString(KeyOf(node)), in_place ? " in place" : "", node.origin);
      for (const Graph& body : node.bodies()) Print(body, indent + "    ");
    }
    for (const Port& output : graph.outputs) {
      text_ += fmt::format("{}output {} {}\n", indent, Quoted(output.name), Name(output.value));
    }
    if (graph.proceed.defined())
      text_ += fmt::format("{}again if {}\n", indent, ToString(graph.proceed));
  }

  const std::string& text() const { return text_; }

 private:
  std::string Name(const ValueRef& value) {
    const size_t number = numbers_.try_emplace(OwnerOf(value).get(), numbers_.size()).first->second;
    return fmt::format("v{}{}", number, value->owner ? "+" + ToString(value->offset) : "");
  }

  std::string Names(const Values& values, const Exprs& sizes) {
    std::vector<std::string> parts;
    for (const ValueRef& value : values) parts.push_back(Name(value));
    for (const Expr& size : sizes) parts.push_back(ToString(size));
    return Join(parts, ", ");
  }

  std::unordered_map<const Value*, size_t> numbers_;
  std::string text_;
};

}  // namespace

std::string ToString(const Graph& graph) {
  Printer printer;
  printer.Print(graph, "");
  return printer.text();
}

}  // namespace tunesmith
