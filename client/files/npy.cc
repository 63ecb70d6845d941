#include "client/files/npy.h"

#include <algorithm>

#include "support/text.h"

namespace tunesmith {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";

// The header is a Python dictionary. Returns the value of `key`, up to the first of `closers`.
std::string_view Field(std::string_view header, std::string_view key, std::string_view openers,
                       std::string_view closers) {
  const size_t start = header.find_first_not_of(" :", header.find(':', header.find(key)));
  if (start == std::string::npos || openers.find(header[start]) == std::string::npos) {
    Refuse("its header has no plain {}", key);
  }
  return header.substr(start, header.find_first_of(closers, start + 1) - start);
}

DType TypeOf(std::string_view description) {
  constexpr std::pair<std::string_view, DType> kTypes[] = {
      {"b1", DType::kBool}, {"i1", DType::kI8},  {"i2", DType::kI16}, {"i4", DType::kI32},
      {"i8", DType::kI64},  {"u1", DType::kU8},  {"u2", DType::kU16}, {"u4", DType::kU32},
      {"u8", DType::kU64},  {"f2", DType::kF16}, {"f4", DType::kF32}, {"f8", DType::kF64}};
  // NumPy does not record which of ml_dtypes' one-byte types it saves.
  if (description.size() == 3 && (description.ends_with("V1") || description.ends_with("f1")))
    return DType::kU8;
  for (const auto& [code, dtype] : kTypes) {
    if (description.size() == 3 && description.ends_with(code)) return dtype;
  }
  Refuse("its element type {} is not supported", Quoted(description));
}

Tensor FromFortranOrder(const Tensor& source) {
  const Dims& dims = source.dims();
  const int64_t size = SizeOf(source.dtype());
  Tensor result(source.dtype(), dims);
  for (int64_t from = 0; from < source.size(); ++from) {
    int64_t rest = from;
    int64_t to = 0;
    for (const int64_t dim : dims) {
      to = to * dim + rest % dim;
      rest /= dim;
    }
    std::copy_n(source.data() + from * size, size, result.data() + to * size);
  }
  return result;
}

}  // namespace

Tensor ParseNpy(std::string_view bytes) {
  if (!bytes.starts_with(kMagic) || bytes.size() < 12) Refuse("it is not a NumPy array");
  const size_t length_bytes = bytes[kMagic.size()] == 1 ? 2 : 4;
  uint32_t length = 0;
  std::memcpy(&length, &bytes[kMagic.size() + 2], length_bytes);
  bytes.remove_prefix(kMagic.size() + 2 + length_bytes);
  if (bytes.size() < length) Refuse("it is cut short");
  const std::string_view header = bytes.substr(0, length);

  const std::string_view description = Field(header, "descr", "'\"", "'\"").substr(1);
  const DType dtype = TypeOf(description);
  Dims dims;
  for (const std::string& size : Split(Field(header, "shape", "(", ")"), "(, L"))
    dims.push_back(ParseInteger(size).value_or(-1));

  Tensor tensor(dtype, dims, std::string(bytes.substr(length)));
  for (int64_t index = 0; description[0] == '>' && index < tensor.size(); ++index) {
    std::reverse(tensor.data() + index * SizeOf(dtype),
                 tensor.data() + (index + 1) * SizeOf(dtype));
  }
  if (dtype == DType::kBool) tensor = Tensor::Of(dtype, dims, tensor.ToVector<uint8_t>());
  return Field(header, "fortran_order", "TF", ",}").starts_with('T') ? FromFortranOrder(tensor)
                                                                     : tensor;
}

}  // namespace tunesmith
