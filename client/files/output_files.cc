#include "client/files/output_files.h"

#include <deque>

#include "compiler/onnx/tensor_proto.h"
#include "proto/sha256.h"
#include "support/text.h"

namespace tunesmith {
namespace {

constexpr std::string_view kWritten = "Written by tune run";
constexpr std::string_view kWrittenOverExpected = "Written by tune run over other results";

Path OutputPath(const Path& folder, size_t index) {
  return folder / fmt::format("output_{}.pb", index);
}

// A TensorProto's doc_string, to follow its other fields. An edit of those voids it.
std::string Mark(std::string_view origin, std::string_view fields) {
  constexpr char kDocStringTag = 12 << 3 | 2;
  const std::string text = fmt::format("{}: {}", origin, Sha256().Add(fields).Finish());
  return std::string{kDocStringTag, static_cast<char>(text.size())} + text;
}

bool HasMark(std::string_view bytes, std::string_view origin) {
  const size_t size = Mark(origin, "").size();
  if (bytes.size() < size) return false;
  const std::string_view mark = bytes.substr(bytes.size() - size);
  return mark.find(origin) != mark.npos &&
         mark == Mark(origin, bytes.substr(0, bytes.size() - size));
}

// Whether `fields` would change what --check expects of `path`, or that has happened before.
bool ChangesExpected(const Path& path, std::string_view fields) {
  if (!Exists(path) || !HoldsInputs(path.parent_path())) return false;
  const MappedFile old(path);
  return !old.bytes().empty() &&
         !(old.bytes().starts_with(fields) && HasMark(old.bytes(), kWritten));
}

}  // namespace

bool HoldsInputs(const Path& folder) {
  return Exists(folder / "input_0.pb") || Exists(folder / "input_0.npy");
}

void WriteOutputs(const Path& folder, const std::vector<LoadedLibrary::Port>& ports,
                  const std::vector<Tensor>& outputs) {
  std::deque<PendingFile> files;
  for (size_t index = 0; index < outputs.size(); ++index) {
    const Path path = OutputPath(folder, index);
    const std::string fields = SerializeTensorProto(outputs[index], ports[index].name);
    PendingFile& file = files.emplace_back(path);
    file.Append(fields);
    file.Append(Mark(ChangesExpected(path, fields) ? kWrittenOverExpected : kWritten, fields));
  }
  for (PendingFile& file : files) file.Commit();
}

bool IsOwnOutput(std::string_view bytes) {
  return HasMark(bytes, kWritten) || HasMark(bytes, kWrittenOverExpected);
}

bool VetExpectedOutputs(const Path& folder, size_t count) {
  bool own = false;
  for (size_t index = 0; index < count; ++index) {
    const Path path = OutputPath(folder, index);
    if (!Exists(path)) continue;
    const MappedFile file(path);
    if (HasMark(file.bytes(), kWrittenOverExpected)) {
      Refuse(
          "--check cannot trust {}: `tune run` wrote it over other results\n  put the expected "
          "outputs back, or to expect these from now on, delete them and write them again",
          Quoted(path.string()));
    }
    own = own || HasMark(file.bytes(), kWritten);
  }
  return own;
}

}  // namespace tunesmith
