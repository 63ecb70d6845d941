#include "client/files/tensor_files.h"

#include <map>

#include "client/files/convert.h"
#include "client/files/library_prefix.h"
#include "client/files/npy.h"
#include "compiler/onnx/tensor_proto.h"
#include "support/narrow.h"
#include "support/text.h"

namespace tunesmith {
namespace {

Tensor ReadTensorFile(const Path& path) {
  if (path.extension() == ".pb") return ReadTensorProto(path);
  const MappedFile file(path);
  try {
    return ParseNpy(file.bytes());
  } catch (const UserError& error) {
    Refuse("{}: {}", Quoted(path.string()), error.what());
  }
}

std::vector<Tensor> ReadFolder(const Path& folder, std::string_view stem) {
  const std::string prefix = fmt::format("{}_", stem);
  std::error_code error;
  std::map<int64_t, Path> files;
  for (const Path& path : std::filesystem::directory_iterator(folder, error)) {
    const std::string name = path.stem();
    if (!name.starts_with(prefix) || (path.extension() != ".pb" && path.extension() != ".npy"))
      continue;
    const std::optional<int64_t> number = ParseInteger(name.substr(prefix.size()));
    if (number && !files.emplace(*number, path).second) {
      Refuse("both {} and {} are {} {}\n  remove one", Quoted(files[*number].string()),
             Quoted(path.string()), stem, *number);
    }
  }
  if (error) Refuse("cannot read the folder {}: {}", Quoted(folder.string()), error.message());

  std::vector<Tensor> tensors;
  for (const auto& [number, path] : files) {
    if (number != std::ssize(tensors)) {
      Refuse("{0} has {1}{2} but no {1}{3}.pb or {1}{3}.npy", Quoted(folder.string()), prefix,
             number, tensors.size());
    }
    tensors.push_back(ReadTensorFile(path));
  }
  return tensors;
}

}  // namespace

std::vector<Tensor> ReadNumberedTensors(const ModelOptions& options, std::string_view stem) {
  try {
    return ReadFolder(options.inputs.value(), stem);
  } catch (const UserError&) {
    // A file of strings or of a sequence is no use to a model that takes one, so say that first.
    if (!NeedsConverting(options.path) && !IsElfFile(options.path))
      RefuseIfUnsupported(options.path);
    throw;
  }
}

std::optional<std::vector<Tensor>> ReadInputs(const ModelOptions& options) {
  if (!options.inputs) return std::nullopt;
  return ReadNumberedTensors(options, "input");
}

Tensor TakenAs(DType dtype, const Tensor& file, std::string_view what) try {
  const bool bytes = file.dtype() == DType::kU8 || file.dtype() == ByteTypeOf(dtype);
  return IsNarrow(dtype) && bytes ? AsNarrow(file, dtype) : file;
} catch (const UserError& error) {
  Refuse("the file for {}: {}", what, error.what());
}

std::vector<Tensor> InputsFor(const std::vector<LoadedLibrary::Port>& ports,
                              std::vector<Tensor> given) {
  std::vector<Tensor> inputs = std::move(given);
  for (size_t index = 0; index < std::min(ports.size(), inputs.size()); ++index) {
    const LoadedLibrary::Port& port = ports[index];
    inputs[index] = TakenAs(port.dtype, inputs[index], "input " + Quoted(port.name));
    if (inputs[index].dtype() == DType::kF64 && IsFloat(port.dtype) && port.dtype != DType::kF64) {
      fmt::print(stderr, "note: converting input {} from float64 to {}\n", Quoted(port.name),
                 Name(port.dtype));
      inputs[index] =
          Tensor::Of(port.dtype, inputs[index].dims(), inputs[index].ToVector<double>());
    }
  }
  return inputs;
}

}  // namespace tunesmith
