// tune partition

#include "provider/partition/partition.h"

#include <fmt/format.h>

#include "client/commands/commands.h"
#include "client/flags/options.h"
#include "support/abridge.h"
#include "support/text.h"

namespace tunesmith {
namespace {

struct PartitionOptions {
  ModelOptions model;
  TargetOptions target;

  void Declare(Flags& flags) {
    model.Declare(flags, ModelOptions::Use::kBuild);
    target.Declare(flags);
  }
};

std::string Hexadecimal(std::string_view bytes) {
  const auto* begin = reinterpret_cast<const uint8_t*>(bytes.data());
  return fmt::format("{:02x}", fmt::join(begin, begin + bytes.size(), ""));
}

std::string List(std::vector<std::string> names) {
  for (std::string& name : names) name = Quoted(name);
  return names.empty() ? "nothing" : JoinSome(names, ", ");
}

Json Describe(const std::vector<partition::RebuiltList>& lists) {
  Json described = Json::array();
  for (const auto& [name, shape, sizes] : lists) {
    Json places = Json::array();
    for (const auto& [input, number] : sizes)
      places.push_back({{"input", input}, {"number", number}});
    described.push_back({{"name", name}, {"shape", shape}, {"sizes", places}});
  }
  return described;
}

Report ListParts(const PartitionOptions& options) {
  if (options.model.inputs || options.model.dump_folder)
    Fail(Status::kUsage, "`tune partition` takes neither --inputs nor --dump-ir");
  WishOf(options.target);  // The provider learns here of any option that no part could take.
  const auto [parts, left] = partition::PartitionModel(options.model.path, options.model.shapes);
  Report report{{{"parts", Json::array()}, {"left", Json::array()}}};
  for (const auto& [part, model] : parts) {
    report.json["parts"].push_back({{"nodes", part.nodes},
                                    {"inputs", model.inputs},
                                    {"rebuilt", Describe(model.rebuilt)},
                                    {"outputs", part.outputs},
                                    {"flags", model.flags},
                                    {"files", model.files},
                                    {"model", Hexadecimal(model.bytes)}});
    report.text +=
        fmt::format("part {}: {} from {} to {}\n", report.json["parts"].size(),
                    Count(std::ssize(part.nodes), "node"), List(model.inputs), List(part.outputs));
  }
  for (const auto& [index, description, reason] : left) {
    report.json["left"].push_back(
        {{"node", index}, {"description", description}, {"reason", reason}});
    report.text += fmt::format("left: {}: {}\n", description, reason);
  }
  return report;
}

}  // namespace

Action PartitionCommand(Flags& flags) { return WithOptions(flags, ListParts); }

}  // namespace tunesmith
