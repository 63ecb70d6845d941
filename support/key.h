#pragma once

#include <compare>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "support/numerics.h"
#include "support/operation.h"

// The only code that knows how a key is written.

namespace tunesmith {

// "const f32[64,64,3,3]", "f32[1,64,56,56]:nhwc"
struct TensorType {
  enum class Order : uint8_t { kRowMajor, kChannelsLast, kStrided };

  bool constant = false;
  DType dtype = DType::kF32;
  Literals shape;
  Order order =
      Order::kRowMajor;  // Channels-last is for ranks 3 to 5, with the channels on axis 1.
  Literals strides;      // Only if strided.

  bool operator==(const TensorType&) const = default;
};

// All that tells one workload from another. It holds no names and no weight values.
struct WorkloadKey {
  std::vector<Operation> operations;
  std::vector<TensorType> inputs;  // Its text does not show which arguments are one input.
  std::vector<TensorType> results;
  Numerics numerics;

  bool operator==(const WorkloadKey&) const = default;
};

std::string ToString(const OpAttribute& attribute);
std::string ToString(const TensorType& type);
std::string ToString(const WorkloadKey& key);

// The key that prints as exactly `text`, if there is one.
std::optional<WorkloadKey> ParseWorkloadKey(std::string_view text);

// What a record is looked up by.
struct Key {
  // A WorkloadKey's text. One from a database or a server may be any text, and is kept as it is.
  std::string workload;
  std::string target;
  int threads = 1;

  auto operator<=>(const Key&) const = default;
};

// What the texts of all keys start with that have the same first operation, on the same types.
std::string PrefixOf(const WorkloadKey& key);

// A workload's text with its numbers taken out: what it shares with its other sizes. Databases
// store the name, so it is defined for any text, and never changes.
struct KeyFamily {
  std::string name;
  std::vector<double> numbers;
};

KeyFamily FamilyOf(std::string_view workload);

}  // namespace tunesmith
