#include "tests/cuda/stand_in/ptx/syntax.h"

#include <algorithm>
#include <bit>
#include <cctype>
#include <cstdlib>

namespace stand_in::ptx {
namespace {

bool IsInWord(char c) {
  return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_' || c == '$' || c == '%';
}

class Parser {
 public:
  explicit Parser(std::string_view text) : rest_(text) { Next(); }

  Module ParseModule() {
    Module module;
    while (!token_.empty()) {
      if (Accept(".version") || Accept(".address_size")) {
        Next();
      } else if (Accept(".target")) {
        if (!token_.starts_with("sm_")) Refuse();
        module.sm = std::stoi(std::string(Next().substr(3)));
      } else if (token_ == ".entry" || token_ == ".func") {
        if (std::optional<Function> function = ParseFunction())
          module.functions.push_back(std::move(*function));
      } else if (!Accept(".visible") && !Accept(".extern") && !Accept(".weak")) {
        module.variables.push_back(ParseName(ParseSpaceAndType()));
        Expect(";");
      }
    }
    return module;
  }

 private:
  void SkipSpace() {
    for (;;) {
      rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
      if (!rest_.starts_with("//")) return;
      rest_.remove_prefix(std::min(rest_.find('\n'), rest_.size()));
    }
  }

  // An opcode with its modifiers is one token, and each directive is its own.
  size_t TokenLength() const {
    if (rest_.empty()) return 0;
    if (rest_[0] == '"') return rest_.find('"', 1) + 1;
    const bool is_directive = rest_[0] == '.';
    if (!is_directive && !IsInWord(rest_[0])) return 1;
    size_t length = 1;
    for (; length < rest_.size(); ++length) {
      if (rest_.substr(length, 2) == "::") {
        ++length;
      } else if (!IsInWord(rest_[length]) && (is_directive || rest_[length] != '.')) {
        break;
      }
    }
    return length;
  }

  // Returns the token that it leaves.
  std::string_view Next() {
    const std::string_view left = token_;
    SkipSpace();
    token_ = rest_.substr(0, TokenLength());
    rest_.remove_prefix(token_.size());
    return left;
  }

  [[noreturn]] void Refuse() const {
    throw Unsupported("cannot parse: " + std::string(token_) +
                      std::string(rest_.substr(0, rest_.find('\n'))));
  }

  bool Accept(std::string_view token) { return token_ == token && !Next().empty(); }

  void Expect(std::string_view token) {
    if (!Accept(token)) Refuse();
  }

  std::string_view Word() {
    if (token_.empty() || !IsInWord(token_[0])) Refuse();
    return Next();
  }

  uint64_t Number(Type type = kB64) {
    const bool negated = Accept("-");
    const std::optional<uint64_t> bits = Operand{token_, negated}.Literal(type);
    if (!bits) Refuse();
    Next();
    return *bits;
  }

  template <typename Item>
  void ParseList(std::string_view close, const Item& item) {
    if (Accept(close)) return;
    do {
      item();
    } while (Accept(","));
    Expect(close);
  }

  Variable ParseSpaceAndType() {
    Variable variable{.space = Next()};
    if (Accept(".align")) variable.alignment = Number();
    const std::optional<Type> type = Type::Called(token_.substr(token_.empty() ? 0 : 1));
    if (!type) Refuse();
    Next();
    variable.type = *type;
    variable.bytes = type->bits / 8;
    variable.alignment = std::max(variable.alignment, variable.bytes);
    // What a pointer parameter promises of its target.
    if (Accept(".ptr")) {
      Accept(".global");
      if (Accept(".align")) Number();
    }
    return variable;
  }

  Variable ParseName(Variable variable) {
    variable.name = Word();
    if (Accept("<")) ParseList(">", [&] { variable.registers = static_cast<int>(Number()); });
    if (Accept("[")) {
      variable.bytes *= token_ == "]" ? 0 : Number();
      Expect("]");
    }
    const auto element = [&] {
      const uint64_t bits = Number(variable.type);
      variable.contents.append(reinterpret_cast<const char*>(&bits), variable.type.bits / 8);
    };
    if (Accept("=")) Accept("{") ? ParseList("}", element) : element();
    return variable;
  }

  std::vector<Variable> ParseParameters() {
    std::vector<Variable> list;
    if (Accept("(")) ParseList(")", [&] { list.push_back(ParseName(ParseSpaceAndType())); });
    return list;
  }

  // Nothing for a mere declaration.
  std::optional<Function> ParseFunction() {
    Function function{.is_entry = Next() == ".entry"};
    function.results = ParseParameters();
    function.name = Word();
    function.parameters = ParseParameters();
    while (!Accept("{")) {
      if (Accept(";")) return std::nullopt;
      if (Accept(".maxntid")) {
        for (function.max_threads = Number(); Accept(",");) function.max_threads *= Number();
      } else {
        if (!Accept(".minnctapersm") && !Accept(".maxnreg")) Refuse();
        Number();
      }
    }
    function.body = ParseScope();
    return function;
  }

  std::vector<Statement> ParseScope() {
    std::vector<Statement> body;
    while (!Accept("}")) {
      if (Accept(";")) continue;
      if (Accept("{")) {
        body.push_back({.kind = Statement::Kind::kScope, .body = ParseScope()});
      } else if (Accept(".pragma")) {
        Next();
      } else if (token_.starts_with('.')) {
        const Variable common = ParseSpaceAndType();
        ParseList(";", [&] {
          body.push_back({.kind = Statement::Kind::kDeclaration, .variable = ParseName(common)});
        });
      } else {
        body.push_back(ParseInstructionOrLabel());
      }
    }
    return body;
  }

  Statement ParseInstructionOrLabel() {
    const char* start = token_.data();
    Statement statement{.kind = Statement::Kind::kInstruction};
    if (Accept("@")) statement.guard = ParseOperand();
    statement.word = Word();
    if (Accept(":")) return {.kind = Statement::Kind::kLabel, .word = statement.word};
    for (bool more = token_ != ";"; more; more = Accept(","))
      statement.operands.push_back(ParseOperand());
    statement.text = {start, token_.data()};
    Expect(";");
    return statement;
  }

  Operand ParseOperand() {
    Operand operand;
    if (token_ == "{" || token_ == "(") {
      ParseList(Next() == "{" ? "}" : ")", [&] { operand.elements.push_back(ParseOperand()); });
      return operand;
    }
    const bool is_address = Accept("[");
    operand.negated = Accept("-") || Accept("!");
    operand.word = Word();
    if (Accept("+")) operand.offset = static_cast<int64_t>(Number());
    if (is_address) Expect("]");
    if (Accept("|")) return {.elements = {operand, ParseOperand()}};
    return operand;
  }

  std::string_view rest_;
  std::string_view token_;
};

}  // namespace

std::optional<Type> Type::Called(std::string_view name) {
  static constexpr Type kTypes[] = {{"b8", kBits, 8},
                                    {"b16", kBits, 16},
                                    kB32,
                                    kB64,
                                    {"u8", kUnsigned, 8},
                                    {"u16", kUnsigned, 16},
                                    {"u32", kUnsigned, 32},
                                    {"u64", kUnsigned, 64},
                                    {"s8", kSigned, 8},
                                    {"s16", kSigned, 16},
                                    {"s32", kSigned, 32},
                                    {"s64", kSigned, 64},
                                    {"f16", kFloat, 16},
                                    {"bf16", kFloat, 16},
                                    {"f16x2", kFloat, 32},
                                    {"bf16x2", kFloat, 32},
                                    {"tf32", kFloat, 32},
                                    kF32,
                                    kF64,
                                    kPred};
  const auto* found = std::ranges::find(kTypes, name, &Type::name);
  return found != std::end(kTypes) ? std::optional(*found) : std::nullopt;
}

std::optional<uint64_t> Operand::Literal(Type type) const {
  if (word.empty() || std::isdigit(static_cast<unsigned char>(word[0])) == 0) return std::nullopt;
  const std::string digits(word);
  const int prefix = digits[0] == '0' ? std::tolower(digits[1]) : 0;
  if (prefix == 'f' || prefix == 'd') return std::strtoull(&digits[2], nullptr, 16);
  if (type == kF32 || type == kF64) {
    const double value = std::strtod(digits.c_str(), nullptr) * (negated ? -1 : 1);
    return type == kF64 ? std::bit_cast<uint64_t>(value)
                        : std::bit_cast<uint32_t>(static_cast<float>(value));
  }
  const uint64_t magnitude = std::strtoull(digits.c_str(), nullptr, 0);
  return negated ? 0 - magnitude : magnitude;
}

Module Parse(std::string_view text) { return Parser(text).ParseModule(); }

}  // namespace stand_in::ptx
