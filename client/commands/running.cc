#include "client/commands/running.h"

#include <algorithm>

#include "client/files/convert.h"
#include "client/files/library_prefix.h"
#include "client/files/tensor_files.h"
#include "client/output/progress.h"
#include "client/workspace.h"
#include "compiler/targets.h"
#include "measure/local_measurer.h"
#include "scheduler/profile.h"
#include "support/abridge.h"
#include "support/text.h"

namespace tunesmith {
namespace {

bool Allows(int64_t dim, const SizeWish& wish) { return dim < 0 || wish == SizeWish{{dim}}; }

// Flags cannot change a library's fixed sizes or its target, only agree with them.
void ExpectFlagsMatch(const WorkspaceOptions& options, const LoadedLibrary& library) {
  for (const auto& [name, dims] : options.model.shapes.by_input) {
    const auto matches = [&, &wanted = name, &shape = dims](const LoadedLibrary::Port& port) {
      return (wanted.empty() || port.name == wanted) &&
             std::ranges::equal(port.dims, shape, Allows);
    };
    if (std::ranges::none_of(library.inputs(), matches)) {
      Fail(Status::kUsage,
           "the library has no input {} of shape {}\n  a compiled library's fixed sizes cannot "
           "change: "
           "compile the model again",
           Quoted(name), ToString(dims));
    }
  }
  const std::string wanted = TargetNameOrKind(options.target.spelling);
  if (wanted != "cpu" && wanted != library.target() &&
      !library.target().starts_with(wanted + ":")) {
    Fail(Status::kUsage, "the library was compiled for {}, not {}", Printable(library.target()),
         Quoted(options.target.spelling));
  }
}

using Ports = std::vector<LoadedLibrary::Port>;

struct PortsToTime {
  Ports usual;
  std::vector<Ports> samples;
};

// The library's inputs, with the open sizes that the flags ask for.
PortsToTime PortsFor(const LoadedLibrary& library, ShapeRequest request) {
  std::vector<DeclaredInput> declared;
  std::map<std::string, SizeWish> named;
  for (const auto& [name, dtype, dims, dimensions] : library.inputs()) {
    auto& shape = declared.emplace_back(DeclaredInput{name, dtype}).shape.emplace();
    for (const int64_t size : dims) {
      const std::string called = size < 0 ? dimensions.at(shape.size()) : "";
      shape.push_back({size < 0 ? std::nullopt : std::optional(size), called});
      if (request.by_dimension.contains(called)) named[called] = request.by_dimension[called];
    }
  }
  PortsToTime ports{library.usual_inputs(), library.sample_inputs()};
  if (!library.has_open_sizes() || (named.empty() && request.by_input.empty())) return ports;
  request.by_dimension = named;
  const auto [shapes, open] = BindShapes(declared, request);
  ports.samples.assign(SamplesOf(open).size(), ports.usual);
  for (size_t index = 0; index < shapes.size(); ++index) {
    ports.usual[index].dims = UsualDims(shapes[index], open);
    const std::vector<Dims> samples = SampleDims(shapes[index], open);
    for (size_t at = 0; at < samples.size(); ++at) ports.samples[at][index].dims = samples[at];
  }
  return ports;
}

}  // namespace

std::unique_ptr<LoadedLibrary> LoadForRunning(const WorkspaceOptions& options,
                                              const std::optional<std::vector<Tensor>>& inputs) {
  if (const Path& path = options.model.path; !NeedsConverting(path) && IsElfFile(path)) {
    auto library =
        std::make_unique<LoadedLibrary>(path, options.target.threads.value_or(0), FindPrefix(path));
    ExpectFlagsMatch(options, *library);
    return library;
  }
  const Workspace workspace(options, inputs);
  const std::vector<ChosenSchedule> schedules = workspace.Schedules();
  fmt::print(stderr, "compiling for {}: {}\n", Describe(workspace.target), CountSources(schedules));
  ExpectRunnable(workspace.target);
  return BuildAndLoad(workspace.model, workspace.target, schedules, workspace.dump);
}

bool PrepareForTiming(LoadedLibrary& library, const std::optional<std::vector<Tensor>>& inputs,
                      const ShapeRequest& shapes) {
  const Ports ports = PortsFor(library, shapes).usual;
  std::vector<std::string> open;
  for (const LoadedLibrary::Port& port : ports) {
    if (!port.dimensions.empty()) open.push_back(Quoted(port.name) + " " + ToString(port.dims));
  }
  if (!inputs && !open.empty()) Note("timing on made-up inputs: " + JoinSome(open, ", "));
  if (!RunOnce(library, inputs ? std::optional(InputsFor(ports, *inputs)) : std::nullopt, ports))
    return false;
  Note(fmt::format("note: {}, and its inputs were made up\n  --inputs DIR times real ones",
                   kDataDecidesTheWork));
  return true;
}

std::vector<SizedLatency> TimeAtSamples(LoadedLibrary& library, const ShapeRequest& shapes) {
  return LatencyBySize(library, PortsFor(library, shapes).samples);
}

}  // namespace tunesmith
