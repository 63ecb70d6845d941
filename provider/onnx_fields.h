#pragma once

#include <cstdint>

// The numbers of the fields of ONNX's messages, which never change. The provider reads and writes
// those without protobuf, whose registry of types the host process may be using in another version.

namespace tunesmith::provider::field {

struct Model {
  enum : uint32_t { kIrVersion = 1, kGraph = 7, kOpset = 8 };
};
struct Opset {
  enum : uint32_t { kDomain = 1, kVersion = 2 };
};
struct Graph {
  enum : uint32_t { kNode = 1, kName = 2, kWeight = 5, kInput = 11, kOutput = 12, kValue = 13 };
};
struct Node {
  enum : uint32_t { kInput = 1, kOutput, kName, kOperator, kAttribute, kDomain = 7 };
};
struct Attribute {
  enum : uint32_t {
    kName = 1,
    kFloat,
    kInt,
    kString,
    kTensor,
    kGraph,
    kFloats,
    kInts,
    kStrings,
    kType = 20
  };
};
// The values of Attribute::kType.
struct AttributeType {
  enum : uint32_t { kFloat = 1, kInt, kString, kTensor, kGraph, kFloats, kInts, kStrings };
};
struct Tensor {
  enum : uint32_t { kDims = 1, kType, kName = 8, kBytes, kExternalData = 13, kIsExternal };
};
struct Entry {
  enum : uint32_t { kKey = 1, kValue };
};
struct Value {
  enum : uint32_t { kName = 1, kType };
};
struct Type {
  enum : uint32_t { kTensor = 1 };
};
struct TensorType {
  enum : uint32_t { kElement = 1, kShape };
};
struct Shape {
  enum : uint32_t { kDimension = 1 };
};
struct Dimension {
  enum : uint32_t { kSize = 1, kName };
};

}  // namespace tunesmith::provider::field
