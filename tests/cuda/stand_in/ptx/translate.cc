#include "tests/cuda/stand_in/ptx/translate.h"

#include <algorithm>
#include <utility>

#include "tests/cuda/stand_in/ptx/instructions.h"
#include "tests/cuda/stand_in/ptx/layout.h"

namespace stand_in::ptx {
namespace {

using End = BasicBlock::End;

constexpr int kMostScopes = 64;

// Appends it to a space of `size` bytes, and returns where it starts.
size_t Place(const Variable& variable, size_t& size) {
  const size_t start = (size + variable.alignment - 1) / variable.alignment * variable.alignment;
  size = start + variable.bytes;
  return start;
}

// Deals with names and control flow, and leaves the rest to the families of instructions.
class Translator {
 public:
  explicit Translator(const Module& module) : module_(module), builder_(module.sm) {}

  Program Run(const Function& entry) && {
    program_.name = entry.name;
    program_.max_threads = entry.max_threads;
    builder_.scopes.emplace_back();
    DeclareSpecialRegisters();
    for (const Variable& variable : module_.variables) Declare(variable);
    for (const Variable& parameter : entry.parameters) {
      const size_t offset = Place(parameter, program_.parameter_bytes);
      program_.parameters.push_back({offset, parameter.bytes});
      Define(parameter.name, {Symbol::Kind::kVariable, offset, Space::kParameter});
    }
    builder_.NewBlock();
    TranslateBody(entry);
    return std::move(program_);
  }

 private:
  void Define(std::string_view name, Symbol symbol) {
    builder_.scopes.back()[std::string(name)] = symbol;
  }

  void DeclareSpecialRegisters() {
    const std::pair<const char*, Register> registers[] = {{"%tid.x", kThread},
                                                          {"%ctaid.x", kBlock},
                                                          {"%ntid.x", kThreads},
                                                          {"%nctaid.x", kBlocks},
                                                          {"%laneid", kLane}};
    for (const auto& [name, number] : registers) Define(name, {Symbol::Kind::kRegister, number});
  }

  void Declare(const Variable& variable) {
    const auto define = [&](Space space, uint64_t address) {
      Define(variable.name, {Symbol::Kind::kVariable, address, space});
    };
    if (variable.space == ".reg") {
      for (int index = 0; index < std::max(variable.registers, 1); ++index) {
        Define(std::string(variable.name) + (variable.registers > 0 ? std::to_string(index) : ""),
               {Symbol::Kind::kRegister, builder_.NewRegister(variable.type)});
      }
    } else if (variable.space == ".local" || variable.space == ".param") {
      define(Space::kLocal, Place(variable, program_.local_bytes));
    } else if (variable.space == ".shared") {
      // Dynamic shared memory comes last, and has its address by now.
      if (has_dynamic_shared_ && variable.bytes > 0)
        throw Unsupported("static shared memory beside dynamic");
      has_dynamic_shared_ |= variable.bytes == 0;
      define(Space::kShared, kSharedStart + Place(variable, program_.static_shared_bytes));
    } else if (variable.space == ".global" || variable.space == ".const") {
      size_t size = program_.tables.size();
      const size_t start = Place(variable, size);
      program_.tables.resize(size);
      variable.contents.copy(&program_.tables[start], variable.bytes);
      define(Space::kGlobal, kTableWindow + start);
    } else {
      throw Unsupported("unknown state space " + std::string(variable.space));
    }
  }

  void TranslateBody(const Function& function) {
    const int outer = std::exchange(after_return_, builder_.NewBlock());
    TranslateScope(function.body);
    builder_.EndBlock(End::kJump, std::exchange(after_return_, outer));
  }

  void TranslateScope(const std::vector<Statement>& body) {
    if (builder_.scopes.size() > kMostScopes) throw Unsupported("recursion");
    builder_.scopes.emplace_back();
    for (const Statement& statement : body) {
      if (statement.kind == Statement::Kind::kLabel)
        Define(statement.word, {Symbol::Kind::kLabel, static_cast<uint64_t>(builder_.NewBlock())});
    }
    for (const Statement& statement : body) {
      switch (statement.kind) {
        case Statement::Kind::kScope: TranslateScope(statement.body); break;
        case Statement::Kind::kDeclaration: Declare(statement.variable); break;
        case Statement::Kind::kLabel: builder_.EndBlock(End::kJump, Label(statement.word)); break;
        case Statement::Kind::kInstruction: TranslateInstruction(statement); break;
      }
    }
    builder_.scopes.pop_back();
  }

  int Label(std::string_view name) const {
    const Symbol& symbol = builder_.Find(name);
    Decoder::Expect(symbol.kind == Symbol::Kind::kLabel);
    return static_cast<int>(symbol.number);
  }

  void TranslateInstruction(const Statement& statement) try {
    Decoder decoder(builder_, statement);
    if (decoder.opcode() == "bra") {
      decoder.Take("uni");
      GoTo(Label(decoder.operand(0).word), statement.guard, decoder);
    } else if (std::optional<Operand> skip = statement.guard) {
      skip->negated = !skip->negated;
      const int after = builder_.NewBlock();
      GoTo(after, skip, decoder);
      Decode(decoder);
      builder_.EndBlock(End::kJump, after);
    } else {
      Decode(decoder);
    }
    decoder.ExpectAllTaken();
  } catch (const Unsupported& error) {
    throw Unsupported(std::string(error.what()) + " in: " + std::string(statement.text));
  }

  // Whatever follows goes into a new block.
  void GoTo(int target, const std::optional<Operand>& guard, Decoder& decoder) {
    const int following = builder_.NewBlock();
    if (guard) {
      const Register condition = decoder.Read(*guard, kPred);
      builder_.block().condition = condition;
      builder_.block().taken = target;
      builder_.EndBlock(End::kBranch, following);
    } else {
      builder_.EndBlock(End::kJump, target);
      builder_.current = following;
    }
  }

  void Decode(Decoder& decoder) {
    if (decoder.opcode() == "ret") return GoTo(after_return_, std::nullopt, decoder);
    if (decoder.opcode() == "exit") return GoTo(builder_.NewBlock(), std::nullopt, decoder);
    if (decoder.opcode() == "call") return Inline(decoder);
    Decoder::Expect(DecodeMove(decoder) || DecodeConversion(decoder) || DecodeAccess(decoder) ||
                    DecodeCollective(decoder) || DecodeMatrix(decoder) ||
                    (decoder.HasFloatType() ? DecodeFloat(decoder) : DecodeInteger(decoder)));
  }

  // The function's parameters become other names for the caller's, which are in local memory.
  void Inline(Decoder& decoder) {
    decoder.Take("uni");
    const size_t position = decoder.operand(0).word.empty() ? 1 : 0;
    const auto callee =
        std::ranges::find(module_.functions, decoder.operand(position).word, &Function::name);
    Decoder::Expect(callee != module_.functions.end());
    Builder::Scope names;
    const auto bind = [&](const std::vector<Variable>& formal, size_t index) {
      if (formal.empty()) return;
      const std::vector<Operand> actual = decoder.Elements(index, formal.size());
      for (size_t each = 0; each < formal.size(); ++each)
        names[std::string(formal[each].name)] = builder_.Find(actual[each].word);
    };
    bind(callee->results, 0);
    bind(callee->parameters, position + 1);
    builder_.scopes.push_back(std::move(names));
    TranslateBody(*callee);
    builder_.scopes.pop_back();
  }

  const Module& module_;
  Builder builder_;
  Program& program_ = builder_.program;
  int after_return_ = -1;
  bool has_dynamic_shared_ = false;
};

}  // namespace

Program Translate(const Module& module, const Function& entry) {
  Program program = Translator(module).Run(entry);
  OrderBlocks(program);
  AssignRows(program);
  return program;
}

}  // namespace stand_in::ptx
