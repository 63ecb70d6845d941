#include "client/convert.h"

#include <algorithm>

#include "compiler/onnx/graph_def.h"
#include "support/subprocess.h"
#include "support/text.h"

namespace tunesmith {
namespace {

// Keras exports only a model that has been called.
constexpr char kKerasExport[] =
    "import sys, keras; m = keras.saving.load_model(sys.argv[1], compile=False); "
    "m(m.inputs[0] if isinstance(m, keras.Sequential) else m.input); m.export(sys.argv[2], "
    "format=\"onnx\")";

// The path of the ONNX file is yet to go at the end of `arguments`.
struct Conversion {
  std::string_view kind;
  std::vector<std::string> arguments;  // For Python.

  std::vector<std::string> Command(const Path& python, const Path& output) const {
    std::vector<std::string> command = {python};
    command.insert(command.end(), arguments.begin(), arguments.end());
    command.push_back(output);
    return command;
  }

  std::string ForShell() const {
    std::vector<std::string> words = Command("python3", "model.onnx");
    std::ranges::transform(words, words.begin(), ShellWord);
    return Join(words, " ");
  }
};

Conversion ByTf2onnx(std::string_view kind, std::vector<std::string> flags) {
  flags.insert(flags.begin(), {"-m", "tf2onnx.convert"});
  flags.insert(flags.end(), {"--opset", "17", "--output"});
  return {kind, flags};
}

// Values are joined to their flags, so that none can be taken for a flag.
std::optional<Conversion> ConversionOf(const Path& path) {
  const Path folder = path.filename() == "saved_model.pb" ? Path(path).replace_filename(".") : path;
  if (Exists(folder / "saved_model.pb"))
    return ByTf2onnx("a SavedModel", {"--saved-model=" + folder.string()});
  std::error_code error;
  if (!is_regular_file(path, error)) return std::nullopt;
  const MappedFile file(path);
  const std::string_view bytes = file.bytes();
  const bool archive = path.extension() == ".keras" && bytes.starts_with("PK");
  const bool hdf5 =
      (path.extension() == ".h5" || path.extension() == ".hdf5") && bytes.starts_with("\x89HDF");
  if (archive || hdf5) return Conversion{"a Keras model", {"-c", kKerasExport, path}};
  const std::optional<GraphEnds> ends = FindGraphEnds(bytes);
  if (!ends) return std::nullopt;
  const auto listed = [](const std::vector<std::string>& names) {
    return names.empty() ? "NAME:0" : Join(names, ",");
  };
  return ByTf2onnx("a frozen GraphDef",
                   {"--graphdef=" + path.string(), "--inputs=" + listed(ends->inputs),
                    "--outputs=" + listed(ends->outputs)});
}

std::optional<Path> FindPython() {
  const char* search = std::getenv("PATH");
  for (const std::string& folder : Split(search != nullptr ? search : "", ":")) {
    if (Exists(Path(folder) / "python3")) return Path(folder) / "python3";
  }
  return std::nullopt;
}

// Python names an exception on the last line that is not indented.
std::string LastError(const std::string& output) {
  std::vector<std::string> lines = Split(output, "\n");
  const auto found = std::find_if(lines.rbegin(), lines.rend(), [](const std::string& line) {
    return !line.starts_with(' ') && line.find("Error: ") != std::string::npos;
  });
  return Printable(found != lines.rend() ? *found
                                         : (lines.empty() ? "it gave no reason" : lines.back()));
}

void Convert(const Path& path, const Conversion& conversion, const Path& output) {
  const std::string what = fmt::format("{} is {}", Quoted(path.string()), conversion.kind);
  const std::optional<Path> python = FindPython();
  if (python)
    fmt::print(stderr, "note: {}, and is converted each time, with: {}\n", what,
               conversion.ForShell());
  const std::optional<std::string> failure =
      python ? FailureOf(conversion.Command(*python, output)) : "there is no python3 on the PATH";
  if (!failure && Exists(output)) return;
  const std::string cause = LastError(failure.value_or(""));
  const bool missing = !python || cause.find("No module named") != std::string::npos ||
                       cause.find("pip install") != std::string::npos;
  Refuse("{}, and its converter {}: {}\n  {}\n    {}", what,
         missing ? "is not installed" : "failed", cause,
         missing ? "install it with `python3 -m pip install tensorflow tf2onnx`, or convert the "
                   "model elsewhere:"
                 : "see the whole error, and correct any names, with:",
         conversion.ForShell());
}

}  // namespace

bool NeedsConverting(const Path& path) { return ConversionOf(path).has_value(); }

ImportedModel ConvertAndImport(const Path& path, const ShapeRequest& request) {
  const std::optional<Conversion> conversion = ConversionOf(path);
  if (!conversion) return ImportModel(path, request);
  const TemporaryFolder folder;
  Convert(path, *conversion, folder.path() / "model.onnx");
  return ImportModel(folder.path() / "model.onnx", request);
}

}  // namespace tunesmith
