// tune run

#include "client/commands.h"
#include "client/output_files.h"
#include "client/progress.h"
#include "client/tensor_files.h"
#include "client/workspace.h"
#include "support/abridge.h"
#include "support/accuracy.h"
#include "support/text.h"

namespace tunesmith {

Report RunCommand(const Options& options) {
  const Path& folder = options.inputs.value();
  const std::optional<std::vector<Tensor>> inputs = ReadInputs(options);
  const std::vector<Tensor> expected =
      options.check ? ReadNumberedTensors(options, "output") : std::vector<Tensor>();
  if (options.check && expected.empty()) {
    Refuse("--check has nothing to compare with: {} holds no output_0.pb or output_0.npy",
           Quoted(folder.string()));
  }
  if (VetExpectedOutputs(folder, expected.size()))
    Note("note: `tune run` wrote the expected outputs, so --check shows only what has changed");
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
      const Comparison comparison = Compare(output, expected[index]);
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

}  // namespace tunesmith
