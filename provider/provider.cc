#include "provider/provider.h"

#include <algorithm>
#include <span>

#include "provider/export_graph.h"
#include "provider/own_file.h"
#include "provider/saved_parts.h"
#include "support/abridge.h"
#include "support/text.h"

namespace tunesmith::provider {
namespace {

void Fuse(const std::vector<Ort::ConstNode>& nodes, OrtEpGraphSupportInfo& claims) {
  const std::vector<const OrtNode*> list(nodes.begin(), nodes.end());
  // The library holds the weights, so ONNX Runtime may free its own.
  const OrtNodeFusionOptions options{ORT_API_VERSION, /*drop_constant_initializers=*/true};
  Ort::ThrowOnError(Ort::GetEpApi().EpGraphSupportInfo_AddNodesToFuse(&claims, list.data(),
                                                                      list.size(), &options));
}

// Release 1.23 names no parent yet when it offers a body.
bool IsBody(Ort::ConstGraph graph) {
  const auto is_foreign = [](Ort::ConstValueInfo value) {
    return value != nullptr && value.IsFromOuterScope();
  };
  return graph.GetParentNode() != nullptr ||
         std::ranges::any_of(graph.GetNodes(), [&](Ort::ConstNode node) {
           return std::ranges::any_of(node.GetInputs(), is_foreign);
         });
}

bool IsMistake(const std::exception& error) {
  const auto* known = dynamic_cast<const UserError*>(&error);
  return known != nullptr && known->status() == Status::kUsage;
}

}  // namespace

Provider::Provider(Options options, const OrtLogger& logger, int release)
    : OrtEp{}, options_(std::move(options)), logger_(&logger), release_(release) {
  ort_version_supported = ORT_API_VERSION;
  GetName = [](const OrtEp*) noexcept { return +kName; };
  GetCapability = [](OrtEp* self, const OrtGraph* graph, OrtEpGraphSupportInfo* claims) noexcept {
    return Guarded([&] { static_cast<Provider*>(self)->Claim(Ort::ConstGraph(graph), *claims); });
  };
  Compile = [](OrtEp* self, const OrtGraph** graphs, const OrtNode** fused, size_t count,
               OrtNodeComputeInfo** parts, OrtNode** /*contexts*/) noexcept {
    return Guarded([&] {
      for (size_t index = 0; index < count; ++index) {
        parts[index] = static_cast<Provider*>(self)->HandOver(Ort::ConstGraph(graphs[index]),
                                                              Ort::ConstNode(fused[index]));
      }
    });
  };
  ReleaseNodeComputeInfos = [](OrtEp*, OrtNodeComputeInfo** parts, size_t count) noexcept {
    for (OrtNodeComputeInfo* part : std::span(parts, count))
      delete static_cast<CompiledPart*>(part);
  };
}

void Provider::Claim(Ort::ConstGraph graph, OrtEpGraphSupportInfo& claims) {
  // Bodies are offered before their If or Loop, which is claimed whole or not at all. And the graph
  // is offered again if a node that was left turns out to be a function.
  const std::vector<Ort::ConstNode> nodes = graph.GetNodes();
  if (IsBody(graph) || std::ranges::count(nodes, kName, ProviderOf) > 0) return;
  const auto unclaimed = std::ranges::find(nodes, "", ProviderOf);
  if (unclaimed == nodes.end()) return;
  claimed_.clear();
  try {
    CompileAndClaim(graph, claims);
  } catch (const std::exception& error) {
    if (IsMistake(error)) {
      // ONNX Runtime goes on after an error here, and stops only for one in Compile.
      mistake_ = std::current_exception();
      Fuse({*unclaimed}, claims);
    } else {
      Log(ORT_LOGGING_LEVEL_WARNING,
          fmt::format("ONNX Runtime runs the whole model: {}", error.what()));
    }
  }
}

void Provider::CompileAndClaim(Ort::ConstGraph graph, OrtEpGraphSupportInfo& claims) {
  const Division division = Divide(graph, options_, release_);
  if (!division.left.empty()) {
    Log(ORT_LOGGING_LEVEL_WARNING,
        fmt::format("ONNX Runtime runs {} of {}:\n  {}", division.left.size(),
                    Count(std::ssize(graph.GetNodes()), "node"), JoinSome(division.left, "\n  ")));
  }
  std::vector<cache::Request> requests;
  std::vector<const Division::Part*> loaded;
  for (const Division::Part& part : division.parts) {
    try {
      requests.push_back(Load(part, graph));
      loaded.push_back(&part);
    } catch (const std::exception& error) {
      // The division has checked all options but those of the database.
      if (IsMistake(error) && !options_.database.empty()) throw;
      Log(ORT_LOGGING_LEVEL_WARNING,
          fmt::format("ONNX Runtime runs a part of {}, which did not compile: {}",
                      Count(std::ssize(part.nodes), "node"), error.what()));
    }
  }
  if (options_.save_parts) SaveParts(requests, *options_.save_parts);
  for (const Division::Part* part : loaded) Fuse(part->nodes, claims);
}

cache::Request Provider::Load(const Division::Part& part, Ort::ConstGraph graph) {
  const Flags flags = options_.code + options_.database;
  try {
    const bool is_whole = part.nodes.size() == graph.GetNodes().size();
    if (const auto file = is_whole ? FindOwnFile(graph, part.inputs) : std::nullopt) {
      cache::Request request{.model = file->path, .flags = options_.sizes + file->sizes + flags};
      LoadFrom(request, part);
      return request;
    }
  } catch (const std::exception& error) {
    // ONNX Runtime may have folded away what stands in the way, and reads formats of its own.
    Log(ORT_LOGGING_LEVEL_INFO,
        fmt::format("cannot compile the model's own file: {}", error.what()));
  }
  cache::Request request{.bytes = part.model, .files = part.files, .flags = part.sizes + flags};
  LoadFrom(request, part);
  return request;
}

void Provider::LoadFrom(const cache::Request& request, const Division::Part& part) {
  cache::Library library = cache::FindLibrary(request);
  if (!library.warning.empty()) Log(ORT_LOGGING_LEVEL_WARNING, library.warning);
  const std::string path = library.path;
  claimed_[part.nodes[0].GetId()] =
      std::make_unique<CompiledPart>(std::move(library), part.rebuilt);
  Log(ORT_LOGGING_LEVEL_INFO,
      fmt::format("Tunesmith runs {} in {}, compiled from {}",
                  Count(std::ssize(part.nodes), "node"), Quoted(path),
                  request.model.empty() ? "ONNX Runtime's graph" : Quoted(request.model.string())));
}

CompiledPart* Provider::HandOver(Ort::ConstGraph part, Ort::ConstNode fused) {
  if (mistake_) std::rethrow_exception(mistake_);
  for (const Ort::ConstNode& node : part.GetNodes()) {
    auto entry = claimed_.extract(node.GetId());
    if (entry.empty()) continue;
    entry.mapped()->Connect(fused);
    return entry.mapped().release();
  }
  Bug("ONNX Runtime asks for a part that was not claimed");
}

void Provider::Log(OrtLoggingLevel level, const std::string& message) const {
  logger_.LogMessage(level, "tunesmith", 0, kName, message.c_str());
}

}  // namespace tunesmith::provider
