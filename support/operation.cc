#include "support/operation.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>

namespace tunesmith {
namespace {

// The number that prints as exactly `text`.
template <typename T>
std::optional<T> Spelt(std::string_view text) {
  T value = 0;
  const std::errc error = std::from_chars(text.data(), text.data() + text.size(), value).ec;
  if (error != std::errc() || fmt::to_string(value) != text) return std::nullopt;
  return value;
}

}  // namespace

Literal ToLiteral(std::string_view text) {
  if (const std::optional<int64_t> integer = Spelt<int64_t>(text)) return *integer;
  // A NaN stays a word, which equals itself.
  if (const std::optional<double> real = Spelt<double>(text); real && !std::isnan(*real))
    return *real;
  if (text == "true" || text == "false") return text == "true";
  return std::string(text);
}

Literal ToLiteral(float value) { return ToLiteral(fmt::to_string(value)); }
Literal ToLiteral(double value) { return ToLiteral(fmt::to_string(value)); }
Literal ToLiteral(DType dtype) { return ToLiteral(ShortName(dtype)); }

std::string ToString(const Literal& literal) {
  return std::visit([](const auto& value) { return fmt::format("{}", value); }, literal);
}

std::optional<std::vector<int64_t>> AsIntegers(const Literals& literals) {
  std::vector<int64_t> integers;
  for (const Literal& literal : literals) {
    if (!std::holds_alternative<int64_t>(literal)) return std::nullopt;
    integers.push_back(std::get<int64_t>(literal));
  }
  return integers;
}

OpAttribute Flag(std::string_view name, bool set) {
  return set ? OpAttribute(name, std::vector<int64_t>(), OpAttribute::Spelling::kFlag)
             : OpAttribute();
}

OpAttributes::OpAttributes(std::initializer_list<OpAttribute> attributes) {
  for (const OpAttribute& attribute : attributes) Add(attribute);
}

void OpAttributes::Add(OpAttribute attribute) {
  if (!attribute.name.empty()) list_.push_back(std::move(attribute));
}

OpAttributes OpAttributes::operator+(const OpAttributes& more) const {
  OpAttributes all = *this;
  all.list_.insert(all.list_.end(), more.begin(), more.end());
  return all;
}

const OpAttribute* OpAttributes::Find(std::string_view name) const {
  const auto found = std::ranges::find(list_, name, &OpAttribute::name);
  return found == list_.end() ? nullptr : &*found;
}

std::optional<std::vector<int64_t>> OpAttributes::Integers(std::string_view name) const {
  const OpAttribute* attribute = Find(name);
  return attribute != nullptr ? AsIntegers(attribute->items) : std::nullopt;
}

Operation OperationOn(size_t inputs, std::string name, OpAttributes attributes) {
  Operation operation{std::move(name), std::move(attributes)};
  for (int index = 0; index < inputs; ++index) operation.arguments.push_back({false, index});
  return operation;
}

}  // namespace tunesmith
