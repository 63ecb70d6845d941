// tune run

#include <deque>

#include "client/commands.h"
#include "client/tensor_files.h"
#include "client/workspace.h"
#include "compiler/onnx/tensor_proto.h"
#include "support/accuracy.h"
#include "support/text.h"

namespace tunesmith {
namespace {

// Either all the files are written, or none is.
void WriteOutputs(const Path& folder, const LoadedLibrary& library,
                  const std::vector<Tensor>& outputs) {
  std::deque<PendingFile> files;
  for (size_t index = 0; index < outputs.size(); ++index) {
    files.emplace_back(folder / fmt::format("output_{}.pb", index))
        .Append(SerializeTensorProto(outputs[index], library.outputs()[index].name));
  }
  for (PendingFile& file : files) file.Commit();
}

}  // namespace

Report RunCommand(const Options& options) {
  const Path& folder = options.inputs.value();
  const std::optional<std::vector<Tensor>> inputs = ReadInputs(options);
  const std::vector<Tensor> expected =
      options.check ? ReadNumberedTensors(options, "output") : std::vector<Tensor>();
  if (options.check && expected.empty()) {
    Refuse("--check has nothing to compare with: {} holds no output_0.pb or output_0.npy",
           Quoted(folder.string()));
  }
  const std::unique_ptr<LoadedLibrary> library = LoadForRunning(options, inputs);
  if (options.check && expected.size() != library->outputs().size()) {
    Refuse("the model has {}, but {} holds {}", Count(std::ssize(library->outputs()), "output"),
           Quoted(folder.string()), Count(std::ssize(expected), "output file"));
  }
  library->SetInputs(InputsFor(library->inputs(), inputs));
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

  // Wrong results must not replace the files that showed them to be wrong.
  std::error_code missing;
  if (options.outputs && (mismatches.empty() || !equivalent(*options.outputs, folder, missing))) {
    WriteOutputs(*options.outputs, *library, outputs);
  }
  if (!mismatches.empty()) Fail(Status::kWrongResult, "{}", Join(mismatches, "\n"));
  return report;
}

}  // namespace tunesmith
