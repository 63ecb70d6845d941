#include "provider/division.h"

#include <algorithm>
#include <charconv>
#include <nlohmann/json.hpp>
#include <set>

#include "cache/find_library.h"
#include "provider/export_graph.h"

namespace tunesmith::provider {
namespace {

std::string FromHexadecimal(std::string_view digits) {
  std::string bytes;
  for (; digits.size() >= 2; digits.remove_prefix(2)) {
    uint8_t byte = 0;
    std::from_chars(digits.data(), digits.data() + 2, byte, 16);
    bytes += static_cast<char>(byte);
  }
  return bytes;
}

partition::RebuiltList ReadList(const nlohmann::json& listed) {
  partition::RebuiltList list{listed.at("name"), listed.at("shape")};
  for (const nlohmann::json& size : listed.at("sizes"))
    list.sizes.push_back({size.at("input"), size.at("number")});
  return list;
}

Division Ask(const ExportedGraph& graph, const Options& options) {
  const auto answer = nlohmann::json::parse(cache::FindAnswer(
      "partition", {.bytes = graph.model, .flags = options.sizes + options.code}));
  Division division;
  for (const nlohmann::json& listed : answer.at("parts")) {
    Division::Part& part = division.parts.emplace_back();
    for (const size_t index : listed.at("nodes")) part.nodes.push_back(graph.nodes.at(index));
    listed.at("inputs").get_to(part.inputs);
    for (const nlohmann::json& list : listed.at("rebuilt")) part.rebuilt.push_back(ReadList(list));
    part.model = FromHexadecimal(listed.at("model").get_ref<const std::string&>());
    for (const std::string file : listed.at("files")) part.files[file] = graph.files.at(file);
    listed.at("flags").get_to(part.sizes);
  }
  for (const nlohmann::json& node : answer.at("left")) {
    const int index = node.at("node");
    if (!ProviderOf(graph.nodes.at(index)).empty()) continue;
    const std::string reason =
        graph.withheld.contains(index) ? graph.withheld.at(index) : node.value("reason", "");
    division.left.push_back(node.value("description", "") + ": " + reason);
  }
  return division;
}

bool HasInputOnlyForBodies(const Division::Part& part) {
  std::set<std::string> unread(part.inputs.begin(), part.inputs.end());
  for (const partition::RebuiltList& list : part.rebuilt) unread.insert(list.name);
  for (const Ort::ConstNode& node : part.nodes) {
    for (const Ort::ConstValueInfo& input : node.GetInputs()) {
      if (input != nullptr) unread.erase(input.GetName());
    }
  }
  return !unread.empty();
}

}  // namespace

Division Divide(Ort::ConstGraph graph, const Options& options, int release) {
  Division division = Ask(Export(graph, options, release, /*offers_control_flow=*/true), options);
  if (release < kFusesControlFlow && std::ranges::any_of(division.parts, HasInputOnlyForBodies))
    return Ask(Export(graph, options, release, /*offers_control_flow=*/false), options);
  return division;
}

}  // namespace tunesmith::provider
