#include "provider/partition/parts.h"

#include <onnx/onnx_pb.h>

#include <algorithm>
#include <ranges>
#include <set>

#include "compiler/graph/facts.h"
#include "compiler/ops/call.h"
#include "support/text.h"

namespace tunesmith::partition {
namespace {

// A part costs a call, the waking of its threads and a copy of its outputs, and keeps the other
// engine from fusing its nodes. It has to do this much, and this much for each element it gives.
constexpr double kLeastWork = 1 << 17;
constexpr double kLeastWorkPerOutput = 8;

// The application, as the maker of the graph's inputs and the reader of its outputs.
constexpr int kCaller = -1;

class Divider {
 public:
  Divider(const onnx::GraphProto& graph, const Appraisal& appraisal)
      : appraisal_(appraisal), stages_(appraisal.nodes.size()) {
    for (const auto* list : {&graph.value_info(), &graph.output(), &graph.input()}) {
      for (const onnx::ValueInfoProto& info : *list) {
        if (info.has_type()) declared_types_[info.name()] = info.type().tensor_type().elem_type();
      }
    }
    for (const onnx::TensorProto& weight : graph.initializer()) weights_.insert(weight.name());
    std::set<std::string> constants = weights_;
    for (const int index : appraisal.order) {
      const Appraisal::Node& node = appraisal.nodes[index];
      if (node.refusal) left_[index] = *node.refusal;
      for (const std::string& name : node.reads) readers_[name].push_back(index);
      for (const std::string& name : node.makes) makers_[name] = index;
      if (std::ranges::all_of(node.reads, [&](auto& name) { return constants.contains(name); })) {
        constants.insert(node.makes.begin(), node.makes.end());
        on_weights_alone_.insert(index);
      }
    }
    for (const onnx::ValueInfoProto& output : graph.output())
      readers_[output.name()].push_back(kCaller);
  }

  Division Run() && {
    for (size_t before = SIZE_MAX; before != left_.size();) {
      before = left_.size();
      AssignStages();
      MendBorders();
      // All libraries draw the same numbers, so the noise of two parts would not be independent.
      for (const int index : appraisal_.order) {
        if (!left_.empty() && appraisal_.nodes[index].is_random)
          left_.emplace(index, "it draws random numbers, in a model that is divided");
      }
    }
    std::map<int, Part, std::greater<>> by_stage;
    for (int index = 0; index < stages_.size(); ++index) {
      if (IsOurs(index)) by_stage[stages_[index]].nodes.push_back(index);
    }
    const bool is_whole = left_.empty();
    std::vector<Part> parts;
    for (Part& part : std::views::values(by_stage)) FindBorder(part);
    for (Part& part : std::views::values(by_stage)) {
      if (!part.outputs.empty() && (is_whole || IsWorthALibrary(part))) {
        parts.push_back(std::move(part));
      } else {
        for (const int index : part.nodes) left_[index] = "its part would do too little work";
      }
    }
    return {std::move(parts), std::move(left_)};
  }

 private:
  bool IsOurs(int node) const { return node != kCaller && !left_.contains(node); }
  bool InOnePart(int a, int b) const { return IsOurs(a) && IsOurs(b) && stages_[a] == stages_[b]; }
  int MakerOf(const std::string& name) const {
    return makers_.contains(name) ? makers_.at(name) : kCaller;
  }

  // Stages count back from the end, and our nodes of one stage are a part. Each node runs as late
  // as it can. So weights are dequantised, and shapes are worked out, in the part that needs them,
  // and a cut falls where a tensor has several readers and would be stored anyway.
  void AssignStages() {
    for (const int index : std::views::reverse(appraisal_.order)) {
      stages_[index] = 0;
      for (const std::string& name : appraisal_.nodes[index].makes) {
        for (const int reader : readers_.at(name)) {
          if (reader == kCaller) continue;
          const bool hands_over = IsOurs(index) && !IsOurs(reader);
          stages_[index] = std::max(stages_[index], stages_[reader] + (hands_over ? 1 : 0));
        }
      }
    }
  }

  // Gives up the nodes around whatever should not enter or leave a part.
  void MendBorders() {
    std::map<int, std::string> given_up;
    for (const auto& [name, readers] : readers_) {
      const int maker = MakerOf(name);
      for (const int reader : readers) {
        if (weights_.contains(name) || InOnePart(maker, reader)) continue;
        if (!CanCross(name)) {
          for (const int node : {maker, reader}) {
            if (IsOurs(node))
              given_up[node] = fmt::format("a library can neither take nor give {}", Quoted(name));
          }
        } else if (IsOurs(maker) && reader != kCaller && on_weights_alone_.contains(maker)) {
          given_up[maker] = "it only prepares weights for a node that runs elsewhere";
        }
      }
    }
    left_.merge(given_up);
  }

  // Whether both engines hold it alike: as a plain tensor, of one type, whose elements are not
  // packed several to a byte.
  bool CanCross(const std::string& name) const {
    const auto found = appraisal_.values.find(name);
    if (found == appraisal_.values.end() || !found->second) return false;
    const ValueRef& value = found->second;
    return !FactsOf(value).sequence && BitsOf(value->dtype) >= 8 &&
           (!declared_types_.contains(name) || declared_types_.at(name) == OnnxCode(value->dtype));
  }

  void FindBorder(Part& part) const {
    std::set<std::string> seen;
    for (const int index : part.nodes) {
      const auto is_within = [&](int other) { return InOnePart(index, other); };
      for (const std::string& name : appraisal_.nodes[index].reads) {
        if (!is_within(MakerOf(name)) && seen.insert(name).second) part.reads.push_back(name);
      }
      for (const std::string& name : appraisal_.nodes[index].makes) {
        if (!std::ranges::all_of(readers_.at(name), is_within)) part.outputs.push_back(name);
      }
    }
  }

  bool IsWorthALibrary(const Part& part) const {
    double work = 0;
    double elements = 0;
    for (const int index : part.nodes) work += appraisal_.nodes[index].work;
    for (const std::string& name : part.outputs)
      elements += appraisal_.CountOf(appraisal_.values.at(name)->shape);
    return work >= std::max(kLeastWork, kLeastWorkPerOutput * elements);
  }

  const Appraisal& appraisal_;
  std::map<std::string, int> declared_types_;  // Zero for what is no tensor.
  std::set<std::string> weights_;
  std::set<int> on_weights_alone_;
  std::map<std::string, int> makers_;
  std::map<std::string, std::vector<int>> readers_;
  std::vector<int> stages_;
  std::map<int, std::string> left_;
};

}  // namespace

Division Divide(const onnx::GraphProto& graph, const Appraisal& appraisal) {
  return Divider(graph, appraisal).Run();
}

}  // namespace tunesmith::partition
