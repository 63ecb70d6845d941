#include "measure/model_bench.h"

#include <deque>

#include "measure/latency.h"
#include "measure/loaded_library.h"
#include "support/accuracy.h"
#include "support/arithmetic.h"
#include "support/text.h"

namespace tunesmith {
namespace {

std::vector<Tensor> SplitInputs(std::string_view bytes,
                                const std::vector<LoadedLibrary::Port>& ports) {
  std::vector<Tensor> inputs;
  for (const LoadedLibrary::Port& port : ports) {
    const size_t size = CheckedElementCount(port.dims) * SizeOf(port.dtype);
    if (size > bytes.size()) Refuse("the data for input {} is cut short", Quoted(port.name));
    inputs.emplace_back(port.dtype, port.dims, std::string(bytes.substr(0, size)));
    bytes.remove_prefix(size);
  }
  return inputs;
}

std::optional<std::string> FindDifference(const LoadedLibrary& library,
                                          const std::vector<Tensor>& expected) {
  const std::vector<Tensor> actual = library.Outputs();
  if (actual.size() != expected.size()) return "the number of outputs";
  for (size_t index = 0; index < actual.size(); ++index) {
    if (const auto mismatch = Compare(actual[index], expected[index]).mismatch)
      return fmt::format("output {}: {}", Quoted(library.outputs()[index].name), *mismatch);
  }
  return std::nullopt;
}

}  // namespace

ModelMeasurement TimeModel(const ModelJob& job) try {
  const MappedFile inputs(job.inputs);
  std::deque<LoadedLibrary> libraries;
  std::vector<Runner> runners;
  for (const Path& path : job.libraries) {
    LoadedLibrary& library = libraries.emplace_back(path, job.threads);
    library.SetInputs(SplitInputs(inputs.bytes(), library.inputs()));
    runners.emplace_back([&library] { return library.Run(); });
  }

  ModelMeasurement result;
  for (const std::vector<double>& times : TimeInTurns(runners, job.seconds))
    result.seconds.push_back(Median(times));
  const std::vector<Tensor> expected = libraries[0].Outputs();
  for (size_t index = 1; index < libraries.size(); ++index) {
    if (const std::optional<std::string> difference = FindDifference(libraries[index], expected))
      return {Outcome::kWrong, *difference, result.seconds};
  }
  return result;
} catch (const UserError& error) {
  return {Outcome::kNotBuilt, error.what()};
} catch (const std::bad_alloc&) {
  return {Outcome::kNotBuilt,
          "out of memory: the model is too large for the machine that times it"};
}

}  // namespace tunesmith
