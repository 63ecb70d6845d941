#include "compiler/onnx/tensor_proto.h"

#include <onnx/onnx_pb.h>

#include <algorithm>
#include <climits>

#include "compiler/ops/call.h"
#include "support/narrow.h"
#include "support/text.h"

namespace tunesmith {
namespace {

bool IsInside(const Path& path, const Path& folder) {
  const Path relative = path.lexically_relative(folder);
  return !relative.empty() && *relative.begin() != "..";
}

// A model must not be able to copy other files into the library that is made from it. Download
// caches link both the model and its data into one folder elsewhere, so that one is allowed too.
Path LocateExternalData(const std::string& location, const Path& model) {
  const Path folder = std::filesystem::absolute(model).parent_path();
  Path path = folder / location;
  std::error_code error;
  const Path real = weakly_canonical(path, error);
  if (error || location.empty() || location.find('\0') != std::string::npos ||
      Path(location).is_absolute() ||
      !IsInside(path.lexically_normal(), folder.lexically_normal()) ||
      !(IsInside(real, canonical(folder)) || IsInside(real, canonical(model).parent_path()))) {
    Refuse("its external data {} is not in the model's folder", Quoted(location));
  }
  return path;
}

std::string ReadExternalData(const onnx::TensorProto& proto, const Path& model, int64_t bytes) {
  std::string location;
  int64_t offset = 0;
  for (const auto& entry : proto.external_data()) {
    if (entry.key() == "location") location = entry.value();
    if (entry.key() == "offset") offset = ParseInteger(entry.value()).value_or(-1);
    if (entry.key() == "length" && ParseInteger(entry.value()) != bytes) {
      Refuse("its external data has length {}, but its shape needs {} bytes",
             Printable(entry.value()), bytes);
    }
  }
  if (offset < 0) Refuse("its external data has a bad offset");
  const MappedFile file(LocateExternalData(location, model));
  if (offset > std::ssize(file.bytes()) - bytes) {
    Refuse("it needs {} bytes at offset {} of {}, which has only {} bytes", bytes, offset,
           Quoted(location), file.bytes().size());
  }
  return std::string(file.bytes().substr(offset, bytes));
}

template <typename T>
Tensor FromField(DType dtype, const Dims& dims, const google::protobuf::RepeatedField<T>& field) {
  if (field.size() != CheckedElementCount(dims)) {
    Refuse("its shape is {}, but it holds {}", ToString(dims), Count(field.size(), "element"));
  }
  return Tensor::Of(dtype, dims, std::vector<T>(field.begin(), field.end()));
}

}  // namespace

Tensor TakeTensor(onnx::TensorProto& proto, const Path& file) {
  const DType dtype = OnnxType(proto.data_type());
  const Dims dims(proto.dims().begin(), proto.dims().end());
  const bool external = proto.data_location() == onnx::TensorProto::EXTERNAL;
  if (external || proto.has_raw_data()) {
    std::string bytes = external ? ReadExternalData(proto, file, PackedSize(dtype, dims))
                                 : std::move(*proto.mutable_raw_data());
    if (dtype == DType::kBool) std::ranges::replace_if(bytes, [](char c) { return c != 0; }, 1);
    return Unpack(dtype, dims, std::move(bytes));
  }
  // Each number of the field is a byte of packed elements.
  if (IsNarrow(dtype))
    return Unpack(dtype, dims, std::string(proto.int32_data().begin(), proto.int32_data().end()));
  switch (dtype) {
    case DType::kF32: return FromField(dtype, dims, proto.float_data());
    case DType::kF64: return FromField(dtype, dims, proto.double_data());
    case DType::kI64: return FromField(dtype, dims, proto.int64_data());
    case DType::kU32:
    case DType::kU64: return FromField(dtype, dims, proto.uint64_data());
    case DType::kF16:
    case DType::kBF16:
      return {dtype, dims, std::string(FromField(DType::kU16, dims, proto.int32_data()).bytes())};
    default: return FromField(dtype, dims, proto.int32_data());
  }
}

Tensor ReadTensorProto(const Path& path) {
  const MappedFile file(path);
  onnx::TensorProto proto;
  const google::protobuf::LogSilencer silence;
  if (file.bytes().size() > INT_MAX ||
      !proto.ParseFromArray(file.bytes().data(), static_cast<int>(file.bytes().size())) ||
      !proto.has_data_type()) {
    Refuse("{} is not an ONNX tensor, or is cut short", Quoted(path.string()));
  }
  try {
    return TakeTensor(proto, path);
  } catch (const UserError& error) {
    Refuse("{}: {}", Quoted(path.string()), error.what());
  }
}

std::string SerializeTensorProto(const Tensor& tensor, const std::string& name) {
  onnx::TensorProto proto;
  proto.set_name(name);
  proto.set_data_type(OnnxCode(tensor.dtype()));
  for (const int64_t dim : tensor.dims()) proto.add_dims(dim);
  proto.set_raw_data(Pack(tensor));
  if (proto.ByteSizeLong() > INT_MAX)
    Refuse("tensor {} is over the 2 GiB that a .pb file holds", Quoted(name));
  return proto.SerializeAsString();
}

}  // namespace tunesmith
