#pragma once

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "support/dtype.h"

namespace tunesmith {

// A dimension, or an item of an attribute. A string is a word, or the formula of a size that only a
// run can tell. A key's text has no types, so a value has just one form: a whole number is an
// integer, and a float is the double with the same shortest digits.
using Literal = std::variant<int64_t, double, bool, std::string>;
using Literals = std::vector<Literal>;

// The literal that prints as `text`. Any text is one.
Literal ToLiteral(std::string_view text);
Literal ToLiteral(float value);
Literal ToLiteral(double value);
Literal ToLiteral(DType dtype);
template <std::integral T>
Literal ToLiteral(T value) {
  return static_cast<std::conditional_t<std::same_as<T, bool>, bool, int64_t>>(value);
}

template <typename T>
Literals ToLiterals(const std::vector<T>& values) {
  static_assert(!std::same_as<T, bool>, "a set of axes is written as their numbers");
  Literals literals;
  literals.reserve(values.size());
  for (const T& value : values) literals.push_back(ToLiteral(value));
  return literals;
}

std::string ToString(const Literal& literal);

// Nothing unless all are integers.
std::optional<std::vector<int64_t>> AsIntegers(const Literals& literals);

struct OpAttribute {
  // How a key writes it. New attributes need only the first two.
  enum class Spelling : uint8_t {
    kList,       // name=1,2
    kFlag,       // name
    kBracketed,  // name=[1, 2]
    kColons,     // name:1:2
  };

  OpAttribute() = default;  // Stands for none.
  template <typename T>
  OpAttribute(std::string_view called, const T& value) : name(called), items{ToLiteral(value)} {}
  template <typename T>
  OpAttribute(std::string_view called, const std::vector<T>& values, Spelling as = Spelling::kList)
      : name(called), items(ToLiterals(values)), spelling(as) {}

  bool operator==(const OpAttribute&) const = default;

  std::string name;
  Literals items;
  Spelling spelling = Spelling::kList;
};

// An attribute that is only a name, and is there if `set`.
OpAttribute Flag(std::string_view name, bool set = true);

// In the order that the key has them.
class OpAttributes {
 public:
  OpAttributes() = default;
  OpAttributes(std::initializer_list<OpAttribute> attributes);

  void Add(OpAttribute attribute);
  OpAttributes operator+(const OpAttributes& more) const;

  const OpAttribute* Find(std::string_view name) const;  // Null if it is not there.
  bool Has(std::string_view name) const { return Find(name) != nullptr; }
  // Nothing if it is not there, or has other items, such as sizes that only a run can tell.
  std::optional<std::vector<int64_t>> Integers(std::string_view name) const;

  auto begin() const { return list_.begin(); }
  auto end() const { return list_.end(); }
  bool empty() const { return list_.empty(); }
  bool operator==(const OpAttributes&) const = default;

 private:
  std::vector<OpAttribute> list_;
};

// What a node does, in words that do not depend on the opset. Keys are made of these, so a name
// with its attributes and the types of its arguments must fix the meaning for good.
struct Operation {
  struct Argument {
    bool is_result;  // Of an earlier operation in the list. Otherwise one of the inputs.
    int index;

    bool operator==(const Argument&) const = default;
  };

  std::string name;
  OpAttributes attributes;
  std::vector<Argument> arguments;

  bool operator==(const Operation&) const = default;
};

// An operation whose arguments are the first `inputs` inputs, in order.
Operation OperationOn(size_t inputs, std::string name, OpAttributes attributes = {});

}  // namespace tunesmith
