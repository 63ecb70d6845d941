#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace onnx {
class ModelProto;
}

namespace tunesmith {

class Functions;

// Of graphs and function calls within each other.
constexpr int kMaxNesting = 32;
// Counting a function's once for each call, and a loop's once for each time that it is read.
constexpr int64_t kMaxNodes = 1'000'000;

// Looks over every node that a model can reach, before any is imported. Refuses a model that is
// past the limits above, or applies an operator of an opset that is not known. Returns a message
// that lists the unsupported operators, if there are any.
std::optional<std::string> Survey(const onnx::ModelProto& model, Functions& functions);

[[noreturn]] void RefuseSoManyNodes();

}  // namespace tunesmith
