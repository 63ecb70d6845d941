#pragma once

#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

// PTX as it is written. Every view is into the text that was parsed.

namespace stand_in::ptx {

// Why a module cannot be loaded.
struct Unsupported : std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct Type {
  enum Kind : char { kBits, kUnsigned, kSigned, kFloat, kPredicate };

  std::string_view name;
  Kind kind;
  int bits;

  static std::optional<Type> Called(std::string_view name);
  bool wide() const { return bits == 64; }
  bool operator==(const Type&) const = default;
};

constexpr Type kB32{"b32", Type::kBits, 32};
constexpr Type kB64{"b64", Type::kBits, 64};
constexpr Type kF32{"f32", Type::kFloat, 32};
constexpr Type kF64{"f64", Type::kFloat, 64};
constexpr Type kPred{"pred", Type::kPredicate, 1};

struct Operand {
  std::string_view word;          // A name or a number.
  bool negated = false;           // By - or !.
  int64_t offset = 0;             // As in [word+offset].
  std::vector<Operand> elements;  // Of {a, b}, (a, b) or a|b, which have no word.

  // Its bits, if it is a number.
  std::optional<uint64_t> Literal(Type type) const;
};

struct Variable {
  std::string_view space;  // ".reg", ".shared" and so on.
  std::string_view name;
  Type type;
  int registers = 0;  // The N of name<N>.
  size_t bytes = 0;   // Zero for dynamic shared memory.
  size_t alignment = 1;
  std::string contents;
};

struct Statement {
  enum class Kind : char { kInstruction, kLabel, kDeclaration, kScope };

  Kind kind;
  std::string_view text;
  std::string_view word;  // The label, or the opcode with its modifiers.
  std::optional<Operand> guard;
  std::vector<Operand> operands;
  Variable variable;
  std::vector<Statement> body;
};

struct Function {
  std::string_view name;
  bool is_entry = false;
  std::vector<Variable> results;
  std::vector<Variable> parameters;
  unsigned max_threads = 1024;
  std::vector<Statement> body;
};

struct Module {
  int sm = 0;
  std::vector<Variable> variables;
  std::vector<Function> functions;
};

Module Parse(std::string_view text);

}  // namespace stand_in::ptx
