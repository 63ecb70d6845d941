// tune run

#include <cmath>

#include "client/commands/commands.h"
#include "client/commands/running.h"
#include "client/files/output_files.h"
#include "client/files/own_files.h"
#include "client/files/tensor_files.h"
#include "client/output/progress.h"
#include "support/abridge.h"
#include "support/accuracy.h"
#include "support/narrow.h"
#include "support/text.h"

namespace tunesmith {
namespace {

struct RunOptions : WorkspaceOptions {
  std::optional<Path> outputs;
  bool check = false;
  std::optional<Path> original;

  void Declare(Flags& flags) {
    flags.Store({"--outputs", "DIR", "Write output_N.pb there"}, outputs);
    flags.Switch("--check", "Compare with the output_N files beside the inputs", check);
    flags.Store({"--original", "DIR", "Check by the distance from the float32 outputs there"},
                original);
    flags.AfterParsing([this] { check |= original.has_value(); });
    WorkspaceOptions::Declare(flags, ModelOptions::Use::kRun);
  }
};

// False without --outputs, and if that names the folder that --check reads.
bool WritesOutputs(const RunOptions& options) {
  if (!options.outputs) return false;
  std::error_code missing;
  return !options.check ||
         !equivalent(weakly_canonical(*options.outputs), options.model.inputs.value(), missing);
}

// Narrow floats have to be equal, but as numbers: several codes may be zero, or NaN.
Comparison CompareWithFile(const std::string& name, const Tensor& output, const Tensor& file,
                           double noise) {
  const Tensor expected = TakenAs(output.dtype(), file, "output " + Quoted(name));
  if (std::isinf(noise) && output.dims() == expected.dims() && Compare(output, expected).mismatch) {
    Refuse("output {} follows from random numbers, so --check cannot hold it to another run's",
           Quoted(name));
  }
  if (FormatOf(output.dtype()) == nullptr || output.dtype() != expected.dtype() ||
      output.dims() != expected.dims())
    return CompareWithNoise(output, expected, noise);
  return Compare(DType::kF32, AsPlain(output).data(), AsPlain(expected).data(), output.size(), 0);
}

// None without --original.
std::vector<Tensor> ReadOriginalOutputs(const RunOptions& options, size_t count) {
  if (!options.original) return {};
  ModelOptions elsewhere = options.model;
  elsewhere.inputs = options.original;
  std::vector<Tensor> outputs = ReadNumberedTensors(elsewhere, "output");
  if (outputs.size() != count) {
    Refuse("{} holds {}, expected {}", Quoted(options.original->string()),
           Count(std::ssize(outputs), "output file"), count);
  }
  return outputs;
}

Report Run(const RunOptions& options) {
  if (WritesOutputs(options)) ExpectPlaceForOutputs(*options.outputs);
  const Path& folder = options.model.inputs.value();
  const std::optional<std::vector<Tensor>> inputs = ReadInputs(options.model);
  const std::vector<Tensor> expected =
      options.check ? ReadNumberedTensors(options.model, "output") : std::vector<Tensor>();
  if (options.check && expected.empty()) {
    Refuse("--check has nothing to compare with: {} holds no output_0.pb or output_0.npy",
           Quoted(folder.string()));
  }
  if (VetExpectedOutputs(folder, expected.size()))
    Note("note: `tune run` wrote the expected outputs, so --check shows only what has changed");
  const std::vector<Tensor> originals = ReadOriginalOutputs(options, expected.size());
  const std::unique_ptr<LoadedLibrary> library = LoadForRunning(options, inputs);
  if (options.check && expected.size() != library->outputs().size()) {
    Refuse("the model has {}, but {} holds {}", Count(std::ssize(library->outputs()), "output"),
           Quoted(folder.string()), Count(std::ssize(expected), "output file"));
  }
  library->SetInputs(InputsFor(library->inputs(), inputs.value()));
  library->Run();
  const std::vector<Tensor> outputs = library->Outputs();

  Report report{{{"outputs", Json::array()}}};
  std::vector<std::string> mismatches;
  for (size_t index = 0; index < outputs.size(); ++index) {
    const std::string& name = library->outputs()[index].name;
    const Tensor& output = outputs[index];
    Json item = {{"name", name}, {"dtype", Name(output.dtype())}, {"shape", output.dims()}};
    report.text += fmt::format("output {}: {} {}", Quoted(name), Name(output.dtype()),
                               ToString(output.dims()));
    if (options.check) {
      const Comparison comparison =
          originals.empty()
              ? CompareWithFile(name, output, expected[index], library->NoiseOf(index))
              : CompareWithOriginal(output, expected[index], originals[index]);
      if (comparison.mismatch)
        mismatches.push_back(
            fmt::format("output {} is wrong: {}", Quoted(name), *comparison.mismatch));
      item["relative_error"] = comparison.relative_error;
      report.text += fmt::format(", right (relative error {:.2g})", comparison.relative_error);
    }
    report.json["outputs"].push_back(item);
    report.text += '\n';
  }

  if (WritesOutputs(options)) {
    WriteOutputs(*options.outputs, library->outputs(), outputs);
  } else if (options.outputs) {
    Note("note: no output is written, as --outputs names the folder of the expected ones");
  }
  if (!mismatches.empty()) Fail(Status::kWrongResult, "{}", Abridged(Join(mismatches, "\n")));
  return report;
}

}  // namespace

Action RunCommand(Flags& flags) { return WithOptions(flags, Run); }

}  // namespace tunesmith
