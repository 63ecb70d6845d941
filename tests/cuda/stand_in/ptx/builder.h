#pragma once

#include <map>
#include <unordered_map>

#include "tests/cuda/stand_in/ptx/program.h"
#include "tests/cuda/stand_in/ptx/syntax.h"

namespace stand_in::ptx {

struct Symbol {
  enum class Kind : char { kRegister, kVariable, kLabel };

  Kind kind;
  uint64_t number;  // The register, the address or the basic block.
  Space space = Space::kGeneric;
};

// A program in the making, and the names that are in scope.
class Builder {
 public:
  using Scope = std::unordered_map<std::string, Symbol>;

  explicit Builder(int target) : sm(target) {}

  const int sm;
  Program program;
  std::vector<Scope> scopes;
  int current = 0;

  BasicBlock& block() { return program.blocks[current]; }
  int NewBlock();
  Register NewRegister(Type type);
  Register Constant(uint64_t bits, Type type = kB32);
  const Symbol& Find(std::string_view name) const;

  // Ends the current block, and goes on in `next`.
  void EndBlock(BasicBlock::End end, int next);

 private:
  std::map<std::pair<uint64_t, bool>, Register> constants_;
};

// Decodes one PTX instruction into steps. Its modifiers are taken one by one, and none may be left.
// A step's results are new registers, which `Assign` then gives their names.
class Decoder {
 public:
  Decoder(Builder& builder, const Statement& statement);

  Builder& builder() const { return builder_; }
  const Statement& statement() const { return statement_; }
  std::string_view opcode() const { return opcode_; }

  bool Take(std::string_view modifier);
  std::string_view TakeOneOf(std::initializer_list<std::string_view> modifiers);  // Or nothing.
  Type TakeType();
  bool HasFloatType() const;
  void ExpectAllTaken() const { Expect(modifiers_.empty()); }

  static void Expect(bool is_known);
  void NeedsTarget(int sm) const;
  void NeedsWholeWarp() { builder_.block().needs_whole_warp = statement_.text; }

  size_t operand_count() const { return statement_.operands.size(); }
  const Operand& operand(size_t index) const;
  // The elements of a vector of so many, or a scalar as the only one.
  std::vector<Operand> Elements(size_t index, size_t count) const;

  Register Read(const Operand& operand, Type type);
  Register Read(size_t index, Type type) { return Read(operand(index), type); }
  std::vector<Register> ReadSources(Type type, size_t count);  // All operands but the first.
  Register Constant(uint64_t bits, Type type = kB32) { return builder_.Constant(bits, type); }

  Instruction& Emit(Handler handler, const std::vector<Register>& sources,
                    const std::vector<Type>& results = {});
  Register Apply(Handler handler, Type result, const std::vector<Register>& sources) {
    return Emit(handler, sources, {result}).results[0];
  }

  void Assign(const Operand& operand, Type type, Register value);
  void Assign(Type type, Register value) { Assign(operand(0), type, value); }
  void AssignElements(Type type, Instruction step);

 private:
  bool IsWide(Register value) const { return builder_.program.values[value].wide; }
  Register ReadNamed(const Operand& operand, Type type);

  Builder& builder_;
  const Statement& statement_;
  const Register first_new_;
  std::string_view opcode_;
  std::vector<std::string_view> modifiers_;
};

// These give what `choose` does for the C++ type that stands for `type`.

template <typename Choose>
Handler ForWidth(Type type, const Choose& choose) {
  return type.wide() ? choose(uint64_t()) : choose(uint32_t());
}

template <typename Choose>
Handler ForInteger(Type type, const Choose& choose) {
  const bool is_signed = type.kind == Type::kSigned;
  if (type.bits == 16) return is_signed ? choose(int16_t()) : choose(uint16_t());
  if (type.bits == 32) return is_signed ? choose(int32_t()) : choose(uint32_t());
  Decoder::Expect(type.wide());
  return is_signed ? choose(int64_t()) : choose(uint64_t());
}

template <typename Choose>
Handler ForIntegerOrByte(Type type, const Choose& choose) {
  if (type.bits != 8) return ForInteger(type, choose);
  return type.kind == Type::kSigned ? choose(int8_t()) : choose(uint8_t());
}

template <typename Choose>
Handler ForFloat(Type type, const Choose& choose) {
  Decoder::Expect(type == kF32 || type == kF64);
  return type.wide() ? choose(double()) : choose(float());
}

}  // namespace stand_in::ptx
