#include "client/files/convert.h"

#include <algorithm>

#include "compiler/onnx/batch_name.h"
#include "compiler/onnx/graph_def.h"
#include "support/subprocess.h"
#include "support/text.h"

namespace tunesmith {
namespace {

// Python looks for modules in the current folder first, where a download may have left its own.
// Only from 3.11 on can a setting stop that.
constexpr char kLeaveCurrentFolder[] = "import sys; sys.path[:] = filter(None, sys.path); ";

constexpr char kTf2onnx[] =
    "import runpy; runpy.run_module(\"tf2onnx.convert\", run_name=\"__main__\")";

// Keras exports only a model that has been called.
constexpr char kKerasExport[] =
    "import keras; m = keras.saving.load_model(sys.argv[1], compile=False); "
    "m(m.inputs[0] if isinstance(m, keras.Sequential) else m.input); m.export(sys.argv[2], "
    "format=\"onnx\")";

// The path of the ONNX file is yet to go at the end of `arguments`.
struct Conversion {
  std::string_view kind;
  std::string program;  // In Python.
  std::vector<std::string> arguments;

  std::vector<std::string> Command(const Path& python, const Path& output) const {
    std::vector<std::string> command = {python, "-c", kLeaveCurrentFolder + program};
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
  flags.insert(flags.end(), {"--opset", "17", "--output"});
  return {kind, kTf2onnx, flags};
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
  if (archive || hdf5) return Conversion{"a Keras model", kKerasExport, {path}};
  const std::optional<GraphEnds> ends = FindGraphEnds(bytes);
  if (!ends) return std::nullopt;
  const auto listed = [](const std::vector<std::string>& names) {
    return names.empty() ? "NAME:0" : Join(names, ",");
  };
  return ByTf2onnx("a frozen GraphDef",
                   {"--graphdef=" + path.string(), "--inputs=" + listed(ends->inputs),
                    "--outputs=" + listed(ends->outputs)});
}

// The folders that a variable lists. An empty entry or a dot would be whichever is the current one.
std::vector<std::string> SearchPath(const char* name) {
  std::vector<std::string> folders;
  for (const std::string& folder : Split(Environment(name).value_or(""), ":")) {
    if (Path(folder).lexically_normal() != ".") folders.push_back(folder);
  }
  return folders;
}

std::optional<Path> FindPython() {
  for (const std::string& folder : SearchPath("PATH")) {
    if (Exists(Path(folder) / "python3")) return Path(folder) / "python3";
  }
  return std::nullopt;
}

// Loading a model can run code that it holds, so the converter gets only what finds Python and its
// packages, and what chooses among them. Names are listed whole: TF_TOKEN_* are secrets too.
std::vector<std::string> PythonEnvironment() {
  std::vector<std::string> entries = {"PYTHONSAFEPATH=1"};
  for (const char* name : {"PATH", "PYTHONPATH", "LD_LIBRARY_PATH"}) {
    if (const std::vector<std::string> folders = SearchPath(name); !folders.empty())
      entries.push_back(fmt::format("{}={}", name, Join(folders, ":")));
  }
  for (const char* name :
       {"HOME", "TMPDIR", "LANG", "LC_ALL", "LC_CTYPE", "PYTHONHOME", "PYTHONUSERBASE",
        "PYTHONNOUSERSITE", "PYTHONDONTWRITEBYTECODE", "PYTHONUTF8", "VIRTUAL_ENV", "CONDA_PREFIX",
        "PYENV_ROOT", "PYENV_VERSION", "KERAS_BACKEND", "KERAS_HOME", "TF_USE_LEGACY_KERAS",
        "PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION", "CUDA_VISIBLE_DEVICES"}) {
    if (const std::optional<std::string> value = Environment(name))
      entries.push_back(fmt::format("{}={}", name, *value));
  }
  return entries;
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
      python ? FailureOf(conversion.Command(*python, output), PythonEnvironment())
             : "there is no python3 on the PATH";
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
  const Path converted = folder.path() / "model.onnx";
  Convert(path, *conversion, converted);
  NameBatch(converted, request);
  return ImportModel(converted, request);
}

}  // namespace tunesmith
