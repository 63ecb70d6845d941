#include "measure/model_bench.h"

#include <algorithm>
#include <cmath>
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
    // Two builds draw the same random numbers.
    const double noise = std::isinf(library.NoiseOf(index)) ? 0 : library.NoiseOf(index);
    if (const auto mismatch = CompareWithNoise(actual[index], expected[index], noise).mismatch)
      return fmt::format("output {}: {}", Quoted(library.outputs()[index].name), *mismatch);
  }
  return std::nullopt;
}

// Notes each run's time, and those of some kernels within it.
class Recorder {
 public:
  explicit Recorder(const std::vector<std::string>& kernels) : kernels_(kernels) {}

  Runner RunnerFor(LoadedLibrary& library) {
    std::vector<size_t> columns;
    for (const LoadedLibrary::Step& step : library.Steps())
      columns.push_back(std::ranges::find(kernels_, step.name) - kernels_.begin());
    return [this, &library, columns, steps = std::vector<double>(columns.size() + 1)]() mutable {
      std::vector<double>& run = runs_.emplace_back(1 + kernels_.size());
      run[0] = library.Run(kernels_.empty() ? nullptr : steps.data());
      for (size_t step = 0; step < columns.size(); ++step) {
        if (columns[step] < kernels_.size()) run[1 + columns[step]] += steps[step];
      }
      return run[0];
    };
  }

  // The medians over the latest runs.
  std::vector<double> EndTurn(size_t count) {
    std::vector<double> medians(1 + kernels_.size());
    std::vector<double> samples(count);
    for (size_t column = 0; column < medians.size(); ++column) {
      std::transform(runs_.end() - static_cast<ptrdiff_t>(count), runs_.end(), samples.begin(),
                     [&](const std::vector<double>& run) { return run[column]; });
      medians[column] = Median(samples);
    }
    runs_.clear();
    return medians;
  }

 private:
  const std::vector<std::string>& kernels_;
  std::vector<std::vector<double>> runs_;
};

}  // namespace

ModelMeasurement TimeModel(const ModelJob& job) try {
  const MappedFile inputs(job.inputs);
  std::deque<LoadedLibrary> libraries;
  Recorder recorder(job.kernels);
  std::vector<Runner> runners;
  for (const Path& path : job.libraries) {
    LoadedLibrary& library = libraries.emplace_back(path, job.threads);
    library.SetInputs(SplitInputs(inputs.bytes(), library.usual_inputs()));
    runners.push_back(recorder.RunnerFor(library));
  }

  ModelMeasurement result;
  const auto after_turn = [&](size_t runs) {
    std::vector<double> turn = recorder.EndTurn(runs);
    if (result.turns.size() < kMaxTurns) result.turns.push_back(std::move(turn));
  };
  if (job.seconds > 0) {
    for (const std::vector<double>& times : TimeInTurns(runners, job.seconds, after_turn))
      result.seconds.push_back(Median(times));
  } else {
    for (const Runner& run : runners) result.seconds.push_back(run());
  }
  const std::vector<Tensor> expected = libraries[0].Outputs();
  for (size_t index = 1; index < libraries.size(); ++index) {
    if (const std::optional<std::string> difference = FindDifference(libraries[index], expected))
      return {Outcome::kWrong, *difference, result.seconds, result.turns};
  }
  return result;
} catch (const UserError& error) {
  return {error.status() == Status::kUnavailable ? Outcome::kGivenUp : Outcome::kNotBuilt,
          error.what()};
} catch (const std::bad_alloc&) {
  return {Outcome::kNotBuilt,
          "out of memory: the model is too large for the machine that times it"};
}

bool RefusedItsInputs(const ModelMeasurement& result) {
  return result.outcome == Outcome::kNotBuilt && result.cause.starts_with("the model failed:");
}

}  // namespace tunesmith
