#include "support/key.h"

#include <algorithm>
#include <cctype>
#include <climits>

#include "support/text.h"

namespace tunesmith {
namespace {

using Spelling = OpAttribute::Spelling;

struct Punctuation {
  std::string_view opening;
  std::string_view separator;
  std::string_view closing;
};

// In the order of Spelling.
constexpr Punctuation kPunctuation[] = {
    {"=", ",", ""}, {"", "", ""}, {"=[", ", ", "]"}, {":", ":", ""}};
constexpr Punctuation kShape = {"[", ",", "]"};
constexpr Punctuation kStrides = {":strides[", ",", "]"};

constexpr std::string_view kConstant = "const ";
constexpr std::string_view kResults = " -> ";
constexpr std::string_view kUntransformed = " no_winograd";
constexpr std::string_view kTf32 = " tf32";

const Punctuation& PunctuationOf(Spelling spelling) {
  return kPunctuation[static_cast<int>(spelling)];
}

// Empty for a rank that has no name for it.
std::string_view ChannelsLastSuffix(size_t rank) {
  constexpr std::string_view kSuffixes[] = {":nwc", ":nhwc", ":ndhwc"};
  return rank >= 3 && rank <= 5 ? kSuffixes[rank - 3] : "";
}

template <typename List, typename Print>
std::string Joined(const List& list, std::string_view separator, const Print& print) {
  std::string text;
  for (auto item = list.begin(); item != list.end(); ++item)
    text.append(item == list.begin() ? "" : separator).append(print(*item));
  return text;
}

template <typename List>
std::string Joined(const List& list, std::string_view separator) {
  return Joined(list, separator, [](const auto& item) { return ToString(item); });
}

std::string ListText(const Literals& items, const Punctuation& marks) {
  return fmt::format("{}{}{}", marks.opening, Joined(items, marks.separator), marks.closing);
}

std::string OperationText(const Operation& operation, const WorkloadKey& key) {
  const std::string arguments =
      Joined(operation.arguments, ", ", [&](const Operation::Argument& argument) {
        return argument.is_result ? fmt::format("%{}", argument.index)
                                  : ToString(key.inputs[argument.index]);
      });
  return fmt::format("{}({}{}{})", operation.name, arguments,
                     operation.attributes.empty() ? "" : "; ", Joined(operation.attributes, " "));
}

// It passes over missing punctuation, since its caller prints the result and compares.
class Parser {
 public:
  explicit Parser(std::string_view text) : rest_(text) {}

  std::optional<WorkloadKey> Run() && {
    do {
      key_.operations.push_back(ReadOperation());
    } while (!rest_.starts_with(kResults) && !OnlyNumericsAreLeft() && Take(" "));
    if (Take(kResults)) {
      do {
        key_.results.push_back(ReadType());
      } while (Take(", "));
    }
    key_.numerics.may_transform = !Take(kUntransformed);
    key_.numerics.may_use_tf32 = Take(kTf32);
    return sound_ ? std::optional(std::move(key_)) : std::nullopt;
  }

 private:
  bool OnlyNumericsAreLeft() const {
    const std::string_view last =
        rest_.substr(rest_.starts_with(kUntransformed) ? kUntransformed.size() : 0);
    return last.empty() || last == kTf32;
  }

  bool Take(std::string_view expected) {
    if (!sound_ || !rest_.starts_with(expected)) return false;
    rest_.remove_prefix(expected.size());
    return true;
  }

  std::string_view TakeFirst(size_t count) {
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }

  std::string_view ReadName() {
    const auto in_name = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
    const std::string_view name =
        TakeFirst(std::ranges::find_if_not(rest_, in_name) - rest_.begin());
    sound_ = sound_ && !name.empty();
    return name;
  }

  // A formula has punctuation of its own, within parentheses.
  std::string_view ReadItem() {
    size_t size = 0;
    for (int depth = 0; size < rest_.size(); ++size) {
      if (depth == 0 && std::string_view(" ,;:)]").find(rest_[size]) != std::string_view::npos)
        break;
      depth += rest_[size] == '(' ? 1 : (rest_[size] == ')' ? -1 : 0);
    }
    return TakeFirst(size);
  }

  // Its opening has been taken.
  Literals ReadList(const Punctuation& marks) {
    Literals items;
    do {
      const std::string_view item = ReadItem();
      if (!item.empty()) items.push_back(ToLiteral(item));
    } while (Take(marks.separator));
    Take(marks.closing);
    return items;
  }

  TensorType ReadType() {
    TensorType type{.constant = Take(kConstant)};
    type.dtype = DTypeWithShortName(ReadName()).value_or(type.dtype);
    if (Take(kShape.opening)) type.shape = ReadList(kShape);
    const std::string_view channels_last = ChannelsLastSuffix(type.shape.size());
    if (Take(kStrides.opening)) {
      type.order = TensorType::Order::kStrided;
      type.strides = ReadList(kStrides);
      sound_ = sound_ && type.strides.size() == type.shape.size();
    } else if (!channels_last.empty() && Take(channels_last)) {
      type.order = TensorType::Order::kChannelsLast;
    }
    return type;
  }

  Operation::Argument ReadArgument() {
    if (!Take("%")) {
      key_.inputs.push_back(ReadType());
      return {false, static_cast<int>(key_.inputs.size()) - 1};
    }
    const int64_t index = ParseInteger(ReadName()).value_or(INT_MAX);
    sound_ = sound_ && index < std::ssize(key_.operations);
    return {true, static_cast<int>(index)};
  }

  OpAttribute ReadAttribute() {
    OpAttribute attribute = Flag(ReadName());
    for (const Spelling spelling : {Spelling::kBracketed, Spelling::kList, Spelling::kColons}) {
      if (!Take(PunctuationOf(spelling).opening)) continue;
      attribute.spelling = spelling;
      attribute.items = ReadList(PunctuationOf(spelling));
      break;
    }
    return attribute;
  }

  Operation ReadOperation() {
    Operation operation{std::string(ReadName())};
    Take("(");
    if (!rest_.starts_with(')') && !rest_.starts_with(';')) {
      do {
        operation.arguments.push_back(ReadArgument());
      } while (Take(", "));
    }
    if (Take(";")) {
      while (Take(" ")) operation.attributes.Add(ReadAttribute());
    }
    Take(")");
    return operation;
  }

  std::string_view rest_;
  WorkloadKey key_;
  bool sound_ = true;
};

}  // namespace

std::string ToString(const OpAttribute& attribute) {
  return attribute.name + ListText(attribute.items, PunctuationOf(attribute.spelling));
}

std::string ToString(const TensorType& type) {
  std::string text = fmt::format("{}{}{}", type.constant ? kConstant : "", ShortName(type.dtype),
                                 ListText(type.shape, kShape));
  if (type.order == TensorType::Order::kChannelsLast) text += ChannelsLastSuffix(type.shape.size());
  if (type.order == TensorType::Order::kStrided) text += ListText(type.strides, kStrides);
  return text;
}

std::string ToString(const WorkloadKey& key) {
  std::string text = Joined(key.operations, " ", [&](const Operation& operation) {
    return OperationText(operation, key);
  });
  if (!key.results.empty()) text.append(kResults).append(Joined(key.results, ", "));
  if (!key.numerics.may_transform) text += kUntransformed;
  if (key.numerics.may_use_tf32) text += kTf32;
  return text;
}

std::optional<WorkloadKey> ParseWorkloadKey(std::string_view text) {
  std::optional<WorkloadKey> key = Parser(text).Run();
  if (key && ToString(*key) != text) key.reset();
  return key;
}

std::string PrefixOf(const WorkloadKey& key) { return OperationText(key.operations[0], key) + " "; }

// Digits within a word, as in "f32" or "%0", are part of the name. Those after a "#" of the text's
// own go on with the number before, if there is one.
KeyFamily FamilyOf(std::string_view workload) {
  KeyFamily family;
  bool in_word = false;
  for (const unsigned char c : workload) {
    if (std::isdigit(c) && !in_word) {
      const bool starts = !family.name.ends_with('#');
      if (starts) family.name += '#';
      if (starts || family.numbers.empty()) family.numbers.push_back(0);
      family.numbers.back() = family.numbers.back() * 10 + (c - '0');
    } else {
      family.name += static_cast<char>(c);
      in_word = std::isalnum(c) || c == '%';
    }
  }
  return family;
}

}  // namespace tunesmith
